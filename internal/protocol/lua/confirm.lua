-- Makes each key that holds its token last at least that long. It never shortens
-- a TTL, as it may arrive after a renewal that was sent later.
-- KEYS: the names. ARGV: side, then token and ttl for each key.
-- Reply: done, or a status for each key.
local values = redis.call('MGET', unpack(KEYS))
return each_call(2, function(i, key, token, ttl)
  if values[i] ~= token then return values[i] == 'q1broken:' .. token and GONE or REFUSED end
  if redis.call('PTTL', key) < tonumber(ttl) then redis.call('PEXPIRE', key, ttl) end
  return DONE
end)
