-- Puts a confirmed lock back on a node that lacks it: over a marker, never a token.
-- KEYS: the names. ARGV: side, token, ttl.
for _, key in ipairs(KEYS) do
  local value = redis.pcall('GET', key)
  if not value or marked(value) then
    redis.call('SET', key, ARGV[2], 'PX', ARGV[3])
  end
end
return 1
