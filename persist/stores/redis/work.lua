-- The operations of a node that works on a store, or reads it. It is appended to store.lua.
local running = KEYS[10]  -- hash: id -> node \0 entry
local records = KEYS[11]  -- list of {body, repeats}
local memos = KEYS[12]    -- only stores of release 0.1.0 have it; it is named so that `drop` deletes it
local failed = KEYS[13]   -- list of failure records that `retry` can requeue
local metadata = KEYS[14] -- hash
local versions = KEYS[15] -- sorted set of metadata names, by version
local nodes = KEYS[16]    -- sorted set of nodes, by the end of their lease
local statuses = KEYS[17] -- hash: node -> status
local tickers = KEYS[18]  -- hash: host -> {last, paused until}
local slots = KEYS[19]    -- hash: host -> {node: slots held}

local now = clock()

-- A failure record is {state, reason, detail, is gap, payload, host, rank, key, is page}.
local function record_failure(failure)
  call("RPUSH", failure[1] == "failed" and failed or skipped, cmsgpack.pack(failure))
end

local function requeue(entries)
  local by_host = {}
  for _, entry in ipairs(entries) do
    local host = string.match(entry, "^%Z*")
    by_host[host] = by_host[host] or {}
    table.insert(by_host[host], entry)
  end
  for host, its_entries in pairs(by_host) do enqueue(host, its_entries) end
end

-- The entry with this many attempts, or its own if that is nil, and with these crashes added.
local function with_counts(entry, attempts, crashes)
  local head, tried, crashed, tail = string.match(entry, "^(%Z*%z%d+%z)(%d+)%z(%d+)(%z.*)$")
  return head .. (attempts or tried) .. "\0" .. (crashed + crashes) .. tail
end

local function requeue_jobs_of(owner, crashes)
  local held, prefix = call("HGETALL", running), owner .. "\0"
  for i = 1, #held, 2 do
    if string.sub(held[i + 1], 1, #prefix) == prefix then
      call("HDEL", running, held[i])
      requeue({with_counts(string.sub(held[i + 1], #prefix + 1), nil, crashes)})
    end
  end
end

local function write_metadata(key, value)
  call("HSET", metadata, key, value)
  call("ZADD", versions, call("HINCRBY", counts, "last version", 1), key)
end

local function register_node() call("ZADD", nodes, "NX", now + lease, node) end

local function field(key, which)
  local packed = call("HGET", key, which)
  return packed and cmsgpack.unpack(packed)
end

function op.due_hosts(most)
  local due = call("ZRANGEBYSCORE", delayed, 0, now, "LIMIT", 0, 10000)
  in_chunks("ZREM", delayed, due)
  requeue(due)
  if call("EXISTS", waiting, delayed, running) == 0 then -- the next level may begin
    local level = call("LRANGE", parked, 0, -1)
    call("DEL", parked)
    requeue(level)
  end
  return call("SRANDMEMBER", hosts, most)
end

function op.claim(host, most, max_pages)
  if max_pages >= 0 then
    local room = max_pages - (call("HGET", counts, "pages") or 0) - call("HLEN", running)
    most = math.max(math.min(most, room), 0)
  end
  local entries = call("ZRANGEBYLEX", waiting, "[" .. host .. "\0", "(" .. host .. "\1", "LIMIT", 0, most + 1)
  if #entries > most then table.remove(entries) else call("SREM", hosts, host) end
  if #entries == 0 then return entries end
  call("ZREMRANGEBYLEX", waiting, "[" .. entries[1], "[" .. entries[#entries])
  local leases = {}
  for i, entry in ipairs(entries) do
    leases[2 * i - 1], leases[2 * i] = string.sub(entry, #host + 12, #host + 24), node .. "\0" .. entry
  end
  in_chunks("HSET", running, leases)
  register_node()
  return entries
end

local room -- for items, under --max-items

local function store_record(record) -- {key, body, identities}
  if not room then
    local limit = tonumber(call("HGET", metadata, "max items") or "")
    room = limit and limit - (call("HGET", counts, "items") or 0) or math.huge
  end
  local repeats = {}
  for i, identity in ipairs(record[3]) do
    if not is_new(identity) then repeats[#repeats + 1] = i - 1
    elseif room > 0 then room = room - 1
    else repeats[#repeats + 1] = -i end
  end
  count("items", #record[3] - #repeats)
  call("RPUSH", records, cmsgpack.pack({record[2], repeats}))
end

local DROPPED, STORED, REPEATED_PAGE = 0, 1, 2

-- Stores each page's items, its new jobs and its job's end, and says what became of each outcome.
function op.commit(outcomes, new_metadata, same_page, forget_after)
  local prefix, answers = node .. "\0", {}
  for i, outcome in ipairs(outcomes) do
    local id, state, key, is_page, retry, jobs, record, failure = unpack(outcome)
    local held = call("HGET", running, id)
    answers[i] = DROPPED
    if held and string.sub(held, 1, #prefix) == prefix then -- this node still has the lease
      answers[i] = STORED
      call("HDEL", running, id)
      if retry then
        local delay, attempts = unpack(retry)
        local entry = with_counts(string.sub(held, #prefix + 1), attempts, 0)
        if delay > 0 then call("ZADD", delayed, now + delay, entry) else requeue({entry}) end
      elseif record and not is_new(record[1]) then
        answers[i] = REPEATED_PAGE
        record_failure({"skipped", same_page, "", false, string.match(held, "%z(%Z*)$")})
        count("skipped", 1)
      else
        count(state, 1)
        if is_page then count("pages", 1) end
        if jobs then add(jobs) end
        if record then store_record(record) end
        if failure then
          record_failure(failure)
          if failure[4] then count("gaps", 1) end
        end
        if forget_after and key ~= "" then
          if state ~= "done" then call("SREM", seen, key)
          elseif forget_after < math.huge then call("ZADD", expiring, now + forget_after, key) end
        end
      end
    end
  end
  for key, value in pairs(new_metadata) do write_metadata(key, value) end
  return answers
end

function op.tick(host, spacing, pause, slack) -- as Ticker.tick
  local last, paused_until = unpack(field(tickers, host) or {0, 0})
  if pause > 0 then paused_until = math.max(paused_until, now + pause) end
  local due = math.max(math.min(last, now) + spacing, paused_until)
  if now >= due then last = math.max(due, now - slack) end
  if spacing > 0 or pause > 0 then call("HSET", tickers, host, cmsgpack.pack({last, paused_until})) end
  return {now >= due, (now >= due and last + spacing or due) - now}
end

function op.take_slots(host, holding, limit)
  local held, others, taken = {}, 0, 0
  for other, n in pairs(field(slots, host) or {}) do
    if other ~= node and call("ZSCORE", nodes, other) then -- a dead node's slots are free
      held[other], others, taken = n, others + 1, taken + n
    end
  end
  local share = math.max(math.min(math.ceil(limit / (others + 1)), limit - taken), 0)
  if limit > 0 then
    held[node] = math.max(share, holding)
    register_node()
  end
  if next(held) then call("HSET", slots, host, cmsgpack.pack(held)) else call("HDEL", slots, host) end
  return share
end

function op.evict(other, crashes)
  requeue_jobs_of(other, crashes)
  call("ZREM", nodes, other)
  call("HDEL", statuses, other)
end

function op.release() requeue_jobs_of(node, 0) end

function op.heartbeat(status)
  -- If this node's own lease ran out unnoticed, the server was away, and so were all the others.
  if tonumber(call("ZSCORE", nodes, node) or now) < now then
    for _, other in ipairs(call("ZRANGE", nodes, 0, -1)) do call("ZADD", nodes, now + lease, other) end
  end
  call("ZADD", nodes, now + lease, node)
  call("HSET", statuses, node, status)
  for _, other in ipairs(call("ZRANGEBYSCORE", nodes, 0, now)) do op.evict(other, 1) end
  return (call("HGET", metadata, "paused") or "") ~= ""
end

function op.end_delays()
  local all = call("ZRANGE", delayed, 0, -1)
  call("DEL", delayed)
  requeue(all)
end

function op.unskip(positions, jobs)
  for _, position in ipairs(positions) do
    local failure = cmsgpack.unpack(call("LINDEX", skipped, position))
    if #failure > 0 then -- or else another node has been here first
      call("LSET", skipped, position, cmsgpack.pack({}))
      if failure[8] then call("SREM", seen, failure[8]) end
      count("skipped", -1)
      count("discovered", -1)
    end
  end
  add(jobs)
end

function op.rewrite_records(changes)
  for _, change in ipairs(changes) do
    local index, body = change[1] - 1, change[2]
    local repeats = cmsgpack.unpack(call("LINDEX", records, index))[2]
    call("LSET", records, index, cmsgpack.pack({body, repeats}))
  end
end

function op.take_back_items(position, body, identities)
  call("LSET", records, position - 1, cmsgpack.pack({body, {}}))
  in_chunks("SREM", seen, identities)
  count("items", -#identities)
end

function op.has_work_outside(these)
  local function is_outside(entry) return not these[string.match(entry, "^%Z*")] end
  for _, group in ipairs({call("SMEMBERS", hosts), call("ZRANGE", delayed, 0, -1)}) do
    for _, entry in ipairs(group) do
      if is_outside(entry) then return true end
    end
  end
  local due, staying = {}, {}
  for _, entry in ipairs(call("LRANGE", parked, 0, -1)) do
    table.insert(is_outside(entry) and due or staying, entry)
  end
  if #due == 0 then return false end
  call("DEL", parked)
  in_chunks("RPUSH", parked, staying)
  requeue(due)
  return true
end

function op.mark_seen(keys) in_chunks("SADD", seen, keys) end

function op.set_metadata(key, value, only_if)
  if only_if and (call("HGET", metadata, key) or "") ~= only_if then return false end
  write_metadata(key, value)
  return true
end

function op.requeue_failed(most, expires_keys)
  local requeued = 0
  for _ = 1, math.min(most, call("LLEN", failed)) do
    local is_gap, payload, host, rank, key, is_page = unpack(cmsgpack.unpack(call("LPOP", failed)), 4, 9)
    if not expires_keys then call("SREM", seen, key) end -- a failed task gave up its key
    requeued = requeued + add({{host, rank, 0, false, "", false, {key, payload}, false}})
    count("discovered", -1)
    count("failed", -1)
    if is_gap then count("gaps", -1) end
    if is_page then count("pages", -1) end
  end
  return requeued
end

function op.drop(is_queue)
  local last_id = call("HGET", counts, "last id")
  call("UNLINK", unpack(KEYS))
  -- A task that is still running must not share its id with one that is published later.
  if is_queue and last_id then call("HSET", counts, "last id", last_id) end
end

-- The rest only read.

function op.unexpired(keys)
  local found = {}
  for _, key in ipairs(keys) do
    local expires = tonumber(call("ZSCORE", expiring, key)) or math.huge
    if expires > now and call("SISMEMBER", seen, key) == 1 then found[#found + 1] = key end
  end
  return found
end

function op.is_empty() return call("EXISTS", waiting, delayed, parked, running) == 0 end

function op.counts() return {call("HGETALL", counts), call("HLEN", running)} end

function op.metadata_since(after)
  local changed, found = call("ZRANGEBYSCORE", versions, "(" .. after, "+inf"), {}
  for i, key in ipairs(changed) do found[i] = {key, call("HGET", metadata, key)} end
  return {tonumber(call("HGET", counts, "last version") or 0), found}
end

function op.nodes()
  local found = {}
  for i, other in ipairs(call("ZRANGEBYSCORE", nodes, now, "+inf")) do
    found[i] = {other, call("HGET", statuses, other) or ""}
  end
  return found
end
