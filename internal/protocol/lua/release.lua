-- Deletes each key that holds its token, and calls that name's next waiter.
-- While all goes well, it makes three calls for any number of keys.
-- KEYS: the names. ARGV: side, then a token for each key.
-- Reply: done, or a status for each key.
local keys, tokens, ours, statuses = KEYS, ARGV, KEYS, nil
local values = redis.call('MGET', unpack(keys))
for i = 1, #keys do
  if values[i] ~= tokens[i + 1] then
    ours, statuses = {}, {}
    break
  end
end
for i = 1, statuses and #keys or 0 do
  if values[i] == tokens[i + 1] then
    statuses[i], ours[#ours + 1] = DONE, keys[i]
  else
    statuses[i] = redis.call('PTTL', keys[i]) == -1 and DATA or REFUSED
  end
end
if #ours > 0 then
  redis.call('DEL', unpack(ours))
  call_all(ours)
end
return statuses or DONE
