-- Standing in a name's queue. Needs call.lua.

local function enqueue(key, id, ticket, callers, mode, life)
  local queue, waiters = queue_of(key)
  redis.call('ZADD', queue, ticket, id)
  redis.call('HSET', waiters, id, (now() + life) .. ' ' .. callers .. ' ' .. mode)
  life = math.max(life, redis.call('PTTL', queue))
  redis.call('PEXPIRE', queue, life)
  redis.call('PEXPIRE', waiters, life)
end

-- Whether a may go ahead of b. Ties fall as they do in the sorted set.
local function may_pass(a, b)
  local mine, theirs = tonumber(a.ticket), tonumber(b.ticket)
  return a.id == b.id or mine < theirs or (mine == theirs and a.id < b.id)
end

-- The turn that ARGV holds from position 6, or nil for an attempt out of turn:
-- key, waiter, ticket, then the ticket, callers, mode and life of the entry
-- that stands for the waiter's remaining callers.
local function read_turn()
  return ARGV[6] and {key = ARGV[6], id = ARGV[7], ticket = ARGV[8]}
end

local function move_up(turn)
  if ARGV[9] == '0' then return dequeue(turn.key, turn.id) end
  enqueue(turn.key, turn.id, ARGV[9], ARGV[10], ARGV[11], tonumber(ARGV[12]))
end

-- The status for a key that is taken.
local function refusal(key, value, mode)
  if redis.call('PTTL', key) == -1 then return -1 end
  local semaphore = '^q1semaphore:%d+$'
  if type(value) == 'string' and value ~= mode and string.find(value, semaphore) and string.find(mode, semaphore) then
    return -2
  end
  return 0
end
