-- Frees a seat that holds the token, and calls the next waiter.
-- KEYS: the name. ARGV: side, token, (ttl), mode, slot.
local key, token, mode, slot = KEYS[1], ARGV[2], ARGV[4], ARGV[5]
if not is_ours(key, token, mode, slot) then return 0 end
stand_up(key, token, slot)
return 1
