-- Releases holders by force, if they are still the ones that were seen. A
-- tombstone keeps the TTL, so nobody gets in while the holder trusts its lease.
-- With a ttl, a node that lacks the holder gets a tombstone too, or the holder
-- could put its key back there and go on.
-- KEYS: a name for each call.
-- ARGV: side, then for each call: stored value, mode, slot, 1 to delete it, ttl or 0.
-- Reply: done, or for each call whether the node now has its tombstone or has deleted it.
local function force_seat(key, value, token, slot, delete)
  local holders, slots = seats_of(key)
  local expiry = seat_expiry(key, token, slot)
  if not expiry then return seat_expiry(key, 'q1broken:' .. token, slot) end
  if delete then
    stand_up(key, token, slot)
  elseif slot ~= '' then
    redis.call('HSET', slots, slot, 'q1broken:' .. token)
  else
    redis.call('ZREM', holders, token)
    sit(key, value, 'q1broken:' .. token, expiry - now(), value, slot)
  end
  return true
end

local function force(key, value, token, slot, delete)
  if is_shared(value) then return force_seat(key, value, token, slot, delete) end
  if value ~= token then return value == 'q1broken:' .. token end
  if not delete then return redis.call('SET', key, 'q1broken:' .. token, 'KEEPTTL') end
  redis.call('DEL', key)
  pcall(call, key, '', true)
  return true
end

return each_call(5, function(_, key, token, mode, slot, delete, ttl)
  local left = redis.call('PTTL', key)
  if left == -1 then return REFUSED end
  local value = left >= 0 and redis.pcall('GETRANGE', key, '0', '511')
  if is_shared(value) then value = value_of(key) end
  if force(key, value, token, slot, delete == '1') then return DONE end

  local has_room = not value or marked(value) or (mode ~= '' and value == mode and expiry_of(key, seat_of(token, slot)) <= now())
  if ttl == '0' or not has_room then return REFUSED end
  if mode == '' then
    redis.call('SET', key, 'q1broken:' .. token, 'PX', ttl)
  else
    sit(key, value, 'q1broken:' .. token, ttl, mode, slot)
  end
  return DONE
end)
