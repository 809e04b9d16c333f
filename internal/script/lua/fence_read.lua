-- Round one of a fencing token: reads the counter and the time for the holder.
-- They go back as text, because Lua's numbers are not exact up to 2^63.
-- KEYS: the names. ARGV: side, token.
-- Reply: 0, or {1, counter, seconds, microseconds}.
for _, key in ipairs(KEYS) do
  if redis.pcall('GET', key) ~= ARGV[2] then return 0 end
end
local time = redis.call('TIME')
return {1, redis.call('GET', ARGV[1] .. 'fence') or '0', time[1], time[2]}
