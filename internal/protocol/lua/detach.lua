-- Swaps a holder's token for a handle's, and notes the handle beside the node's
-- witness. A node that goes back to a snapshot gets a new witness, so it cannot
-- let a handle be used a second time.
-- KEYS: the names. ARGV: side, the handle's id, the holder's token, the handle's token, keep.
local id, old, new, keep = ARGV[2], ARGV[3], ARGV[4], ARGV[5]
for _, key in ipairs(KEYS) do
  local value = redis.pcall('GET', key)
  if value ~= old then return value == 'q1broken:' .. old and GONE or REFUSED end
end
local note = side .. 'handle:' .. id
redis.call('HSET', note, 'witness', witness_id(), 'token', new, 'taker', '')
redis.call('PEXPIRE', note, keep)
for _, key in ipairs(KEYS) do redis.call('SET', key, new, 'PX', keep) end
return DONE
