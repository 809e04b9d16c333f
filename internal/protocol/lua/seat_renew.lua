-- Makes each seat that holds its token last at least that long.
-- KEYS: a name for each call. ARGV: side, then for each call: token, ttl, mode, slot.
-- Reply: done, or a status for each call.
local values, ends = redis.call('MGET', unpack(KEYS)), {}

-- A node that is out of memory lets a script add only after it has tried to delete.
redis.call('DEL', side .. 'nothing')

local function is_broken(key, token, slot)
  return seat_expiry(key, 'q1broken:' .. token, slot)
end

return each_call(4, function(i, key, token, ttl, mode, slot)
  if values[i] ~= mode then return REFUSED end
  local expiry = seat_expiry(key, token, slot)
  if not expiry then return is_broken(key, token, slot) and GONE or REFUSED end

  -- A key that expires with this very seat is seated here.
  if not ends[key] then
    local ending = now() + redis.call('PTTL', key)
    if math.abs(ending - expiry) > EXPIRY_SLACK and not is_seated_here(key) then return REFUSED end
    ends[key] = ending
  end

  local renewed = now() + ttl
  if renewed <= expiry then return DONE end
  local text = string.format('%.0f', renewed)
  redis.call('ZADD', (seats_of(key)), text, seat_of(token, slot))
  if renewed > ends[key] then
    -- The script may have run for a while, so the key's real end can be later
    -- than the one worked out above. Only the longest seat gives it exactly.
    fit(key, slot ~= '')
    ends[key] = renewed
  end
  return DONE
end)
