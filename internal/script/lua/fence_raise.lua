-- Round two of a fencing token: raises the counter for the holder. Decimals
-- are compared as text, because Lua's numbers are not exact up to 2^63.
-- KEYS: the names. ARGV: side, token, fencing token.
-- Reply: 0, or {1}.
for _, key in ipairs(KEYS) do
  if redis.pcall('GET', key) ~= ARGV[2] then return 0 end
end
local counter, fence = redis.call('GET', ARGV[1] .. 'fence') or '0', ARGV[3]
if not string.find(counter, '^%d+$') then return redis.error_reply('ERR the fence counter is not a number') end
if #counter < #fence or (#counter == #fence and counter < fence) then
  redis.call('SET', ARGV[1] .. 'fence', fence)
end
return {1}
