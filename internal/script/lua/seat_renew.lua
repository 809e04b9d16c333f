-- Sets the TTL of a seat that holds the token.
-- KEYS: the name. ARGV: side, token, ttl, mode, slot.
local key, token, ttl, mode, slot = KEYS[1], ARGV[2], tonumber(ARGV[3]), ARGV[4], ARGV[5]
if not is_ours(key, token, mode, slot) then return 0 end

local holders, seat = seats_of(key), seat_of(token, slot)
-- A node that is out of memory lets a script add only after it has deleted.
redis.call('ZREM', holders, seat)
redis.call('ZADD', holders, now() + ttl, seat)
fit(key)
return 1
