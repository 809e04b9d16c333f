-- Standing in a name's queue.

-- Reads an entry as Entry.text in queue.go writes it.
local function read_entry(text)
  local id, ticket, callers, life, marker_life, mode = string.match(text, '^(%x+) (%d+) (%d+) (%d+) (%d+) (.*)$')
  return {id = id, ticket = ticket, callers = callers, life = tonumber(life), marker_life = tonumber(marker_life), mode = mode}
end

local function enqueue(key, entry)
  local queue, waiters = queue_of(key)
  redis.call('ZADD', queue, entry.ticket, entry.id)
  redis.call('HSET', waiters, entry.id, (now() + entry.life) .. ' ' .. entry.callers .. ' ' .. entry.mode)
  if entry.marker_life > MARKER_LIFE then redis.call('HSET', waiters, 'marker:' .. entry.id, entry.marker_life) end
  local life = math.max(entry.life, redis.call('PTTL', queue))
  redis.call('PEXPIRE', queue, life)
  redis.call('PEXPIRE', waiters, life)
end

-- Whether a may go ahead of b. Ties fall as they do in the sorted set.
local function may_pass(a, b)
  local mine, theirs = tonumber(a.ticket), tonumber(b.ticket)
  return a.id == b.id or mine < theirs or (mine == theirs and a.id < b.id)
end

-- Reads a turn: the caller's ticket, then the entry for the callers behind it.
-- It is nil for an attempt out of turn.
local function read_turn(text)
  local ticket, rest = string.match(text, '^(%d+) (.*)$')
  if not ticket then return end
  local behind = read_entry(rest)
  return {id = behind.id, ticket = ticket, behind = behind}
end

local function move_up(key, turn)
  if turn.behind.ticket == '0' then return dequeue(key, turn.id) end
  enqueue(key, turn.behind)
end

-- The status for a key that is taken.
local function refusal(key, value, mode)
  if redis.call('PTTL', key) == -1 then return DATA end
  local semaphore = '^q1semaphore:%d+$'
  if type(value) == 'string' and value ~= mode and string.find(value, semaphore) and string.find(mode, semaphore) then
    return OTHER_LIMIT
  end
  return REFUSED
end
