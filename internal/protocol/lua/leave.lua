-- Takes a waiter, or a reservation, off each name, and passes on a turn that it
-- will not use.
-- KEYS: the names. ARGV: side, the id of the waiter or the reservation.
local id = ARGV[2]
for _, key in ipairs(KEYS) do
  local value = redis.pcall('GET', key)
  local marker = marked(value)
  local had_marker = marker and marker.id == id
  if had_marker then redis.call('DEL', key) end
  if had_marker or redis.call('ZSCORE', (queue_of(key)), id) then
    dequeue(key, id)
    call_if_vacant(key, not had_marker and value)
  end
end
return DONE
