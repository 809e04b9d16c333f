-- A readiness check for one node: it fails unless the node can vote.
--
--   redis-cli -e --eval can-vote.lua , [PREFIX]
--
-- A node votes once its witness fits it and is older than the restart guard. The
-- script writes a witness where a client would, so that a node without clients
-- becomes ready too. It must agree with internal/node/handshake.go.
local GUARD, DRIFT_FACTOR, EXPIRY_PRECISION = 10000, 0.01, 2 -- times are in milliseconds
local MAX_GUARD = 10 * 365 * 24 * 3600 * 1000

if #KEYS > 0 or #ARGV > 1 then
  return redis.error_reply('ERR usage: redis-cli -e --eval can-vote.lua , [PREFIX] (with spaces around the comma)')
end
local key = (ARGV[1] or '') .. 'redlock:witness'

local function unready(reason)
  return redis.error_reply('ERR cannot vote: ' .. reason)
end

local info = {}
for field, value in string.gmatch(redis.call('INFO') .. redis.call('INFO', 'commandstats'), '\n([^:\r\n]+):([^\r\n]*)') do
  info[field] = value
end
if (info.redis_mode or info.server_mode or 'standalone') ~= 'standalone' or info.role ~= 'master' then
  return unready('it is not a standalone master')
end
if not (info.run_id and info.evicted_keys) then
  return unready('INFO lacks run_id or evicted_keys')
end

-- A figure from a command's statistics, or '' if the command has never run.
local function statistic(command, figure)
  local line = ',' .. (info['cmdstat_' .. command] or 'calls=0,')
  return string.find(line, '^,calls=0,') and '' or string.match(line, ',' .. figure .. '=(%d+)')
end

-- The history changes whenever the server may have lost keys but kept its witness.
local lineage = info.second_repl_offset == '-1' and info.total_net_repl_input_bytes or info.master_replid or ''
local history = table.concat({
  info.run_id, lineage, info.evicted_keys, statistic('swapdb', 'calls'), statistic('config|resetstat', 'usec'),
}, '/')
local commands = info.total_commands_processed or '0'
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)

local stored = redis.pcall('GET', key)
local since, old_commands, announced, announced_until, old_history =
  string.match(type(stored) == 'string' and stored or '', '^%S+ (%-?%d+) %d+ (%d+) (%d+) (%-?%d+) (%S+)')
if not since or tonumber(announced) > MAX_GUARD then
  announced, announced_until, old_history = '0', '0', ''
end

if old_history ~= history or tonumber(old_commands) > tonumber(commands) or tonumber(since) > now then
  -- The id only has to differ from this node's earlier ones.
  local id = string.sub(redis.sha1hex(table.concat({history, commands, time[1], time[2]}, ' ')), 1, 16)
  local after_loss = string.find(old_history, info.run_id .. '/', 1, true) == 1 and '1' or '0'
  since = string.format('%.0f', now)
  -- A client's announcement is kept. The script makes none, since it holds no
  -- locks, and clients with a shorter guard would adopt it.
  redis.call('SET', key, table.concat({id, since, after_loss, commands, announced, announced_until, history}, ' '))
end

local guard = tonumber(announced_until) > now and math.max(GUARD, tonumber(announced)) or GUARD
-- Both times are rounded down, so the age can be a millisecond too long.
local left = guard * (1 + DRIFT_FACTOR) + EXPIRY_PRECISION - (now - since - 1)
if left > 0 then
  return unready(string.format('the restart guard ends in %.0f ms', math.ceil(left)))
end
return redis.status_reply('OK')
