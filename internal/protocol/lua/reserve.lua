-- Renews a reservation's marker on each key, or leaves one if the key is free.
-- The turn that made the reservation may have missed this node, or found the
-- key still taken here.
-- KEYS: the names. ARGV: side, the marker, its life.
for _, key in ipairs(KEYS) do
  local value = redis.pcall('GET', key)
  if not value or value == ARGV[2] then redis.call('SET', key, ARGV[2], 'PX', ARGV[3]) end
end
return DONE
