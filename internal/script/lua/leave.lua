-- Takes a waiter out of the queue, and passes on a turn that it will not use.
-- KEYS: the name. ARGV: side, waiter.
local key, id = KEYS[1], ARGV[2]
local value = redis.pcall('GET', key)
local marker = marked(value)
if marker and marker.id == id then
  redis.call('DEL', key)
  value = false
elseif not redis.call('ZSCORE', (queue_of(key)), id) then
  return 0
end
dequeue(key, id)
local offer = vacancy(key, value)
if offer then call(key, offer, true) end
return 1
