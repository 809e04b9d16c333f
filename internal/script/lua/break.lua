-- Releases holders by force, if they are still the ones that were seen. A
-- tombstone keeps the TTL, so nobody gets in while the holder trusts its lease.
-- KEYS: the name.
-- ARGV: side, then for each holder: its value, its slot, and 'delete' or 'bury'.
local key = KEYS[1]
local holders, slots = seats_of(key)

local function break_seat(mode, token, slot, delete)
  if not is_ours(key, token, mode, slot) then return end
  if delete then return stand_up(key, token, slot) end
  if slot ~= '' then return redis.call('HSET', slots, slot, 'q1broken:' .. token) end
  redis.call('ZADD', holders, redis.call('ZSCORE', holders, token), 'q1broken:' .. token)
  redis.call('ZREM', holders, token)
end

for i = 2, #ARGV, 3 do
  local token, slot, delete = ARGV[i], ARGV[i + 1], ARGV[i + 2] == 'delete'
  local value = redis.call('PTTL', key) > 0 and redis.pcall('GETRANGE', key, 0, 511)
  if is_shared(value) then
    break_seat(value, token, slot, delete)
  elseif value == token and delete then
    redis.call('DEL', key)
    pcall(call, key, '', true)
  elseif value == token then
    redis.call('SET', key, 'q1broken:' .. token, 'KEEPTTL')
  end
end
return 1
