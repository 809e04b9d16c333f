-- Deletes each key that holds its token, which lib/delete_own.lua has done by
-- now, and calls that name's next waiter.
-- KEYS: the names. ARGV: side, then a token for each key.
-- Reply: done, or a status for each key.
call_all(ours)
return statuses or DONE
