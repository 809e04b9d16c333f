-- Releases holders by force, if they are still the ones that were seen. A
-- tombstone keeps the TTL, so nobody gets in while the holder trusts its lease.
-- It lasts at least for ttl, since the holder could put its key back on a node
-- whose copy was about to expire. For the same reason, "spread" leaves one on a
-- node that lacks the holder.
-- KEYS: a name for each call.
-- ARGV: side, then for each call: stored value, mode, slot, "delete", "break" or "spread", ttl.
-- Reply: done, or for each call whether the node now has its tombstone or has deleted it.

-- How long the token has left, or nothing if the node lacks it.
local function time_left(key, value, token, slot)
  if not is_shared(value) then return value == token and redis.call('PTTL', key) end
  local expiry = seat_expiry(key, token, slot)
  return expiry and expiry - now()
end

local function delete(key, value, token, slot)
  if is_shared(value) then return stand_up(key, token, slot) end
  redis.call('DEL', key)
  pcall(call, key, '', true)
end

local function has_room(key, value, token, mode, slot)
  return not value or marked(value) or (mode ~= '' and value == mode and expiry_of(key, seat_of(token, slot)) <= now())
end

return each_call(5, function(_, key, token, mode, slot, action, ttl)
  local key_left = redis.call('PTTL', key)
  if key_left == -1 then return REFUSED end
  local value = key_left >= 0 and redis.pcall('GETRANGE', key, '0', '511')
  if is_shared(value) then value = value_of(key) end

  local tombstone = 'q1broken:' .. token
  local left = time_left(key, value, token, slot)
  if action == 'delete' then
    if left then delete(key, value, token, slot) end
    return left and DONE or REFUSED
  end

  left = left or time_left(key, value, tombstone, slot)
  if not left and not (action == 'spread' and has_room(key, value, token, mode, slot)) then return REFUSED end
  ttl = string.format('%.0f', math.max(left or 0, tonumber(ttl), 1))
  if mode == '' then
    redis.call('SET', key, tombstone, 'PX', ttl)
  else
    if slot == '' then redis.call('ZREM', (seats_of(key)), token) end
    sit(key, value, tombstone, ttl, mode, slot)
  end
  return DONE
end)
