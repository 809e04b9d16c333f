-- Voids a handle, and frees the keys that still have its token.
-- KEYS: the names. ARGV: side, the handle's id.
if not handle_token then return DONE end
redis.call('DEL', note)
for _, key in ipairs(KEYS) do
  if redis.pcall('GET', key) == handle_token then
    redis.call('DEL', key)
    pcall(call, key, '', true)
  end
end
return DONE
