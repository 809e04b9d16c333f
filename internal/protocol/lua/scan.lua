-- One page of SCAN, cut down to the keys that look like locks: ours, and
-- redsync's, whose value is 16 bytes in base64.
-- ARGV: side, cursor, pattern.
-- Reply: {1, next cursor, keys...}.
local function is_lock(value)
  if type(value) ~= 'string' then return false end
  if string.sub(value, 1, 2) ~= 'q1' then return #value == 24 and string.find(value, '^[%w+/]+==$') end
  return value == 'q1readers' or string.find(value, '^q1:%x+%-')
    or string.find(value, '^q1semaphore:%d') or string.find(value, '^q1broken:')
end

local page = redis.call('SCAN', ARGV[2], 'MATCH', ARGV[3], 'COUNT', 1000)
local reply = {1, page[1]}
for _, key in ipairs(page[2]) do
  if is_lock(redis.pcall('GETRANGE', key, '0', '24')) then reply[#reply + 1] = key end
end
return reply
