-- Puts a confirmed seat back on a node that lacks it: over a marker, never
-- over another holder or a tombstone.
-- KEYS: the name. ARGV: side, token, ttl, mode, slot.
local key, token, ttl, mode, slot = KEYS[1], ARGV[2], tonumber(ARGV[3]), ARGV[4], ARGV[5]
local value = redis.pcall('GET', key)
if value == mode then
  if is_taken(key, seat_of('q1broken:' .. token, slot)) then return 0 end
elseif value and not marked(value) then
  return 0
end
sit(key, token, ttl, mode, slot)
return 1
