-- Puts a live seat back on a node that lacks it: over a marker, never over
-- another holder or a tombstone.
-- KEYS: a name for each call. ARGV: side, then for each call: token, ttl, mode, slot.
return each_call(4, function(_, key, token, ttl, mode, slot)
  local value = value_of(key)
  if value == mode then
    if expiry_of(key, seat_of('q1broken:' .. token, slot)) > now() then return REFUSED end
  elseif value and not marked(value) then
    return REFUSED
  end
  sit(key, value, token, ttl, mode, slot)
  return DONE
end)
