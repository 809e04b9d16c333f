-- Swaps a handle's token for a new holder's.
-- KEYS: the names. ARGV: side, the handle's id, token, ttl.
-- Reply: done; refused while a rival may have it; or gone.
if noted_witness ~= witness_id() then return GONE end
for _, key in ipairs(KEYS) do
  local value = redis.pcall('GET', key)
  if value ~= handle_token then return value == taker and REFUSED or GONE end
end
redis.call('HSET', note, 'taker', ARGV[3])
for _, key in ipairs(KEYS) do redis.call('SET', key, ARGV[3], 'PX', ARGV[4]) end
return DONE
