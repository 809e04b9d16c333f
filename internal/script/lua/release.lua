-- Deletes each key that holds its token, and calls that name's next waiter.
-- This is the hot path: while all goes well, it makes three calls for any
-- number of keys.
-- KEYS: the names. ARGV: side, then a token for each key.
-- Reply: 1, or a status a key.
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
    statuses[i], ours[#ours + 1] = 1, keys[i]
  else
    statuses[i] = redis.call('PTTL', keys[i]) == -1 and -1 or 0
  end
end
if #ours == 0 then return statuses end
redis.call('DEL', unpack(ours))

-- Reusing the table of values saves growing a new one.
local queues, prefix = values, queue_of('')
for i = 1, #ours do queues[i] = prefix .. ours[i] end
local queued = redis.pcall('EXISTS', unpack(queues, 1, #ours))
if type(queued) == 'number' and queued > 0 then
  for i = 1, #ours do
    if redis.call('EXISTS', queues[i]) == 1 then pcall(call, ours[i], '', true) end
  end
end
return statuses or 1
