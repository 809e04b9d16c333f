-- Puts a live lock back on a node that lacks it: over a marker, never over a
-- token or a tombstone.
-- KEYS: the names. ARGV: side, then token and ttl for each key.
return each_call(2, function(_, key, token, ttl)
  local value = redis.pcall('GET', key)
  if value and not marked(value) then return REFUSED end
  redis.call('SET', key, token, 'PX', ttl)
  return DONE
end)
