-- Takes every key of a call, or none.
-- KEYS: the names of each call. ARGV: side, then for each call: count of names, token, ttl.
-- Reply: done, or for each call: done or {status, index of a key that is taken}.
local all_free = redis.call('EXISTS', unpack(KEYS)) == 0
local replies, all_done, taken, first = {}, true, {}, 1

local function refuse(last)
  local reply
  for i = first, last do
    local left = (taken[KEYS[i]] or not all_free) and redis.call('PTTL', KEYS[i]) or -2
    if left == -1 then return {DATA, i - first} end
    if left ~= -2 then reply = reply or {REFUSED, i - first} end
  end
  return reply
end

for at = 2, #ARGV, 3 do
  local last = first + ARGV[at] - 1
  local refusal = refuse(last)
  for i = first, refusal and 0 or last do
    redis.call('SET', KEYS[i], ARGV[at + 1], 'PX', ARGV[at + 2])
    taken[KEYS[i]] = true
  end
  replies[#replies + 1], all_done, first = refusal or DONE, all_done and not refusal, last + 1
end
return all_done and DONE or replies
