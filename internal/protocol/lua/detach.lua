-- Swaps a holder's token for a handle's, and notes the handle beside the node's
-- witness. A node that goes back to a snapshot gets a new witness, so it cannot
-- let a handle be used a second time.
-- KEYS: the names. ARGV: side, the handle's id, the holder's token, the handle's token, keep.
local id, old, new, keep = ARGV[2], ARGV[3], ARGV[4], ARGV[5]
for _, key in ipairs(KEYS) do
  local value = redis.pcall('GET', key)
  if value ~= old then return value == 'q1broken:' .. old and GONE or REFUSED end
end
redis.call('SET', side .. 'handle:' .. id, witness_id() .. ' ' .. new, 'PX', keep)
for _, key in ipairs(KEYS) do redis.call('SET', key, new, 'PX', keep) end
return DONE
