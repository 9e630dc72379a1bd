-- Runs the snippet of docs/editors.md in a real Neovim: nvim --clean -n --headless -l tests/editors/neovim.lua

local here = vim.fs.dirname(vim.fs.abspath(arg[0]))
local PATIENCE = 120000

local function read(path)
  return table.concat(vim.fn.readfile(path), "\n")
end

local function await(what, look)
  local found
  local came = vim.wait(PATIENCE, function()
    found = look()
    return found
  end, 50)
  assert(came, "never saw " .. what .. "; diagnostics: " .. vim.inspect(vim.diagnostic.get(0)))
  print("ok: " .. what .. "\n")
  return found
end

local function diagnostic_on(code)
  return vim.iter(vim.diagnostic.get(0)):find(function(diagnostic)
    return vim.api.nvim_buf_get_lines(0, diagnostic.lnum, diagnostic.lnum + 1, false)[1]:find(code, 1, true)
  end)
end

local function lens_titled(title)
  for _, entry in ipairs(vim.lsp.codelens.get(vim.lsp.codelens.enable and { bufnr = 0 } or 0)) do
    local lens = entry.lens or entry -- 0.12 or 0.11
    if lens.command.title:find(title) then
      return lens
    end
  end
end

local function run_action(title)
  vim.lsp.buf.code_action({
    apply = true,
    filter = function(action)
      return action.title:find(title) ~= nil
    end,
  })
end

assert(load(assert(read(here .. "/../../docs/editors.md"):match("```lua\n(.-)```"))))()

local script = vim.fs.joinpath(vim.fn.tempname(), "train.py")
local original = read(here .. "/project/train.py")
vim.fn.mkdir(vim.fs.dirname(script), "p")
vim.fn.writefile(vim.split(original, "\n"), script)
vim.cmd.edit(script)

-- Neovim counts columns in bytes, so put wide characters before the fault.
vim.cmd([[%s/print(loss.data)/print("損失 📉", loss.data)/]])
local data = await("the .data diagnostic", function()
  local diagnostic = diagnostic_on("loss.data")
  return diagnostic and diagnostic.col > #'    print("損失 📉",' and diagnostic
end)
vim.api.nvim_win_set_cursor(0, { data.lnum + 1, data.col })
run_action("detach")
await("the quick fix", function()
  return vim.api.nvim_get_current_line() == '    print("損失 📉", loss.detach())' and #vim.diagnostic.get(0) == 0
end)

local function hint_saying(words)
  return vim.iter(vim.lsp.inlay_hint.get({ bufnr = 0 })):find(function(entry)
    return entry.inlay_hint.label:find(words)
  end)
end

await("what the backward trains", function()
  return hint_saying("^trains model$")
end)

local lens = await("the probe lens", function()
  return lens_titled("^Probe gradients")
end)
vim.api.nvim_win_set_cursor(0, { lens.range.start.line + 1, 0 })
vim.lsp.codelens.run()
local saturated = await("the probe-only finding", function()
  return diagnostic_on("torch.sigmoid")
end)
assert(saturated.message:find("saturated"), saturated.message)
await("the result in the lens", function()
  return lens_titled("^Probe gradients.*1 finding")
end)
await("inlay hints", function()
  return hint_saying("zero gradient")
end)

run_action("^Clear")
await("the results go", function()
  return #vim.diagnostic.get(0) == 0
end)
run_action("^Probe gradients")
await("a probe from a code action", function()
  return diagnostic_on("torch.sigmoid")
end)

-- The map is a file of text, whose places `gF` opens.
local code = vim.api.nvim_get_current_buf()
await("the end of the probe", function()
  return lens_titled("^Probe gradients.*1 finding")
end)
run_action("gradient map")
await("the map", function()
  return vim.fn.search("cut at \\zs") > 0 and vim.fn.search("negligible", "n") > 0
end)
local map = vim.api.nvim_get_current_buf()
vim.cmd("normal! gF")
assert(vim.api.nvim_get_current_line():find("torch.sigmoid"), vim.api.nvim_get_current_line())
vim.cmd.sbuffer(map)
vim.cmd.wincmd("p")

local required = 'import argparse; p = argparse.ArgumentParser(); p.add_argument("size", type=int); p.parse_args()'
vim.api.nvim_buf_set_lines(code, 0, 0, false, { required })
await("old results", function()
  local old = diagnostic_on("torch.sigmoid")
  local heading = vim.api.nvim_buf_get_lines(map, 0, 1, false)[1]
  return old and old.message:find("^Before your edits") and heading:find("are old")
end)

local cause, guess
vim.ui.select = function(buttons, options, pick)
  cause = options.prompt
  pick(vim.iter(buttons):find(function(button)
    return button.title == "Enter Arguments"
  end))
end
vim.ui.input = function(options, answer)
  guess = options.default
  answer("4")
end
vim.api.nvim_win_set_cursor(0, { await("the old lens", function()
  return lens_titled("before your edits")
end).range.start.line + 1, 0 })
vim.lsp.codelens.run()
await("a probe with the arguments that were asked for", function()
  return guess and lens_titled("^Probe gradients · 1 finding")
end)
assert(cause:find("^the following arguments are required: size") and guess == "1", cause .. guess)

assert(read(script) == original, "the file changed without being saved")

-- Typing, key by key, with each version checked before the next key.
local published = {}
local client = vim.lsp.get_clients({ name = "gradsense" })[1]
client.flags.debounce_text_changes = 0
client.handlers["textDocument/publishDiagnostics"] = function(err, result, context)
  table.insert(published, result)
  return vim.lsp.diagnostic.on_publish_diagnostics(err, result, context)
end

local loop = vim.fs.joinpath(vim.fs.dirname(script), "loop.py")
vim.fn.writefile({
  "import torch",
  "",
  "model = torch.nn.Linear(2, 1)",
  "optimizer = torch.optim.SGD(model.parameters(), lr=0.1)",
  "for _ in range(3):",
  "    loss = model(torch.rand(4, 2)).sum()",
}, loop)
vim.cmd("hide edit " .. vim.fn.fnameescape(loop))
local uri = vim.uri_from_bufnr(0)

local function checked()
  local version = vim.lsp.util.buf_versions[vim.api.nvim_get_current_buf()]
  assert(vim.wait(PATIENCE, function()
    return vim.iter(published):any(function(result)
      return result.uri == uri and result.version == version
    end)
  end, 1))
end

local function type_line(line)
  vim.cmd("normal! Go")
  checked()
  for key in line:gmatch(".") do
    vim.api.nvim_set_current_line(vim.api.nvim_get_current_line() .. key)
    checked()
  end
end

await("the second file", function()
  return vim.iter(published):any(function(result)
    return result.uri == uri
  end)
end)
for _, line in ipairs({ "    loss.backward()", "    optimizer.step()" }) do
  type_line(line)
end
for _, result in ipairs(published) do
  assert(result.uri ~= uri or #result.diagnostics == 0, "a mark flashed: " .. vim.inspect(result))
end
vim.cmd("normal! gg")
vim.api.nvim_exec_autocmds("CursorMoved", { buffer = 0 }) -- a script has no main loop to do so
client:request_sync("textDocument/codeLens", { textDocument = { uri = uri } }, PATIENCE) -- long before a pause counts
assert(diagnostic_on("loss.backward") or diagnostic_on("optimizer.step"), "no mark on leaving the block")
print("ok: calm typing\n")
