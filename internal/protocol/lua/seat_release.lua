-- Frees each seat that holds its token, and calls that name's next waiter.
-- KEYS: a name for each call. ARGV: side, then for each call: token, mode, slot.
-- Reply: done, or a status for each call.
local values, vacated, doomed = redis.call('MGET', unpack(KEYS)), {}, {}

-- The keys of a name with a single seat are deleted whole, and all in one call.
local replies = each_call(3, function(i, key, token, mode, slot)
  if values[i] ~= mode then return REFUSED end
  local holders, slots = seats_of(key)
  local seats = redis.call('ZRANGE', holders, '0', '1', 'WITHSCORES')
  if #seats == 2 and seats[1] == seat_of(token, slot) and (slot == '' or redis.call('HGET', slots, slot) == token)
    and math.abs(now() + redis.call('PTTL', key) - seats[2]) <= EXPIRY_SLACK then
    local n = #doomed
    vacated[#vacated + 1], doomed[n + 1], doomed[n + 2], doomed[n + 3] = key, key, holders, slot ~= '' and slots or nil
    return DONE
  end
  if not (seat_expiry(key, token, slot) and is_seated_here(key)) then return REFUSED end
  stand_up(key, token, slot)
  return DONE
end)

if #vacated > 0 then
  redis.call('DEL', unpack(doomed))
  call_all(vacated)
end
return replies
