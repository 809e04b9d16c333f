-- The first half of release.lua, and all of it while nobody waits. It stands
-- ahead of the other libraries, as Lua makes their functions anew at each call.
-- While all goes well, it makes three calls for any number of keys.
local keys, tokens, ours, statuses = KEYS, ARGV, KEYS, nil
local values = redis.call('MGET', unpack(keys))
for i = 1, #keys do
  if values[i] ~= tokens[i + 1] then
    ours, statuses = {}, {}
    break
  end
end
for i = 1, statuses and #keys or 0 do
  if values[i] == tokens[i + 1] then
    statuses[i], ours[#ours + 1] = DONE, keys[i]
  else
    statuses[i] = redis.call('PTTL', keys[i]) == -1 and DATA or REFUSED
  end
end
if #ours == 0 then return statuses end
redis.call('DEL', unpack(ours))

local queues, prefix = values, side .. 'queue:'
for i = 1, #ours do queues[i] = prefix .. ours[i] end
if redis.pcall('EXISTS', unpack(queues, 1, #ours)) == 0 then return statuses or DONE end
