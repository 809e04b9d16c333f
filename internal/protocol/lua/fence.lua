-- Raises the fence counter to the highest proposal of those who hold their keys,
-- and says what it was before.
-- KEYS: the names. ARGV: side, then token and proposal for each key.
-- Reply: {counter, time in microseconds[, a status for each key]}.
local counter, time = read_counter(), redis.call('TIME')
local values, highest, all_done = redis.call('MGET', unpack(KEYS)), counter, true
local reply = {counter, time[1] * 1000000 + time[2]}
for i = 1, #KEYS do
  if values[i] ~= ARGV[2 * i] then
    all_done = false
  elseif is_less(highest, ARGV[2 * i + 1]) then
    highest = ARGV[2 * i + 1]
  end
end
if highest ~= counter then redis.call('SET', side .. 'fence', highest) end
for i = 1, all_done and 0 or #KEYS do
  local token = ARGV[2 * i]
  reply[i + 2] = values[i] == token and DONE or values[i] == 'q1broken:' .. token and GONE or REFUSED
end
return reply
