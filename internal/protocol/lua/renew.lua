-- Sets the TTL of each key that holds its token.
-- KEYS: the names. ARGV: side, then token and ttl for each key.
-- Reply: done, or a status for each key.
local keys, args, run = KEYS, ARGV, redis.call
local statuses, all_done = run('MGET', unpack(keys)), true
for i = 1, #keys do
  if statuses[i] == args[2 * i] then
    statuses[i] = run('PEXPIRE', keys[i], args[2 * i + 1])
  else
    statuses[i] = statuses[i] == 'q1broken:' .. args[2 * i] and GONE or REFUSED
  end
  all_done = all_done and statuses[i] == DONE
end
return all_done and DONE or statuses
