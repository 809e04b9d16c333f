-- Deletes each key that holds its token, and calls that name's next waiter.
-- KEYS: the names. ARGV: side, then a token for each key.
-- Reply: 1, or a status a key.
local values, ours, queues, statuses = redis.call('MGET', unpack(KEYS)), {}, {}, {}
for i = 1, #KEYS do
  if values[i] == ARGV[i + 1] then
    statuses[i] = 1
    ours[#ours + 1] = KEYS[i]
    queues[#ours] = side .. 'queue:' .. KEYS[i]
  else
    statuses[i] = redis.call('PTTL', KEYS[i]) == -1 and -1 or 0
  end
end
if #ours == 0 then return statuses end

redis.call('DEL', unpack(ours))
local queued = redis.pcall('EXISTS', unpack(queues))
if type(queued) == 'number' and queued > 0 then
  for i = 1, #ours do
    if redis.call('EXISTS', queues[i]) == 1 then pcall(call, ours[i], '', true) end
  end
end
return #ours == #KEYS and 1 or statuses
