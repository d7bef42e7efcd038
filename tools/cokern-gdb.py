"""gdb commands for cokern: `source` this file, then see `help cokern`.

It only reads memory, so it works alike on a process, a core file and a remote stub.
cokern must have been built with debug information.
"""

import contextlib
import re

import gdb
import gdb.unwinder
from gdb.FrameDecorator import FrameDecorator

PRIORITIES = ["Low", "Normal", "High", "Urgent"]
LOW = ["r4", "r5", "r6", "r7"]
HIGH = ["r8", "r9", "r10", "r11"]


def member(value, *names):
    """Follows fields by name, through whatever wrappers lie between them."""
    for name in names:
        while name not in (field.name for field in value.type.fields()):
            value = value[value.type.fields()[0]]
        value = value[name]
    return value


def word(address, index=0):
    pointer = gdb.lookup_type("usize").pointer()
    return int((gdb.Value(int(address)).cast(pointer) + index).dereference())


def word_in(value):
    return word(value.address)


def at(address, type_name):
    return gdb.Value(int(address)).cast(gdb.lookup_type(type_name).pointer()).dereference()


def variant(value, type_name):
    """The name of the plain enum in `value`."""
    return str(at(value.address, type_name)).rpartition("::")[2]


def text(value):
    length, start = int(member(value, "length")), int(member(value, "data_ptr"))
    memory = gdb.selected_inferior().read_memory(start, length) if length else b""
    return bytes(memory).decode(errors="replace")


def quoted(name):
    """As Rust would, so that a name cannot drive the terminal or pass for another row."""
    known = {'"': '\\"', "\\": "\\\\", "\n": "\\n", "\r": "\\r", "\t": "\\t"}
    can_show = str.isprintable if gdb.host_charset().upper() == "UTF-8" else lambda c: " " <= c <= "~"
    escaped = (known.get(c) or (c if can_show(c) else "\\u{%x}" % ord(c)) for c in name)
    return '"%s"' % "".join(escaped)


class Task:
    def __init__(self, address, scheduler, thread):
        block = at(address, "cokern::kernel::task::Task")
        self.address, self.thread = address, thread
        self.id = word_in(block["id"])
        self.name = text(at(block["name"].address, "&str"))
        self.priority = PRIORITIES[int(at(block["priority"].address, "u8")) - 1]
        self.next = word_in(member(block["live_links"], "next"))
        self.is_first = address == word_in(scheduler["live"])
        # A task that waits with no other ready is still the one on the processor.
        self.is_current = address == word_in(scheduler["current"])
        self.state = "running" if self.is_current else "ready"
        if word_in(block["waiters"]):
            waiter = at(word_in(block["waiters"]), "cokern::kernel::waiter::Waiter")
            self.state = "waiting: " + variant(waiter["reason"], "cokern::kernel::waiter::WaitReason")
        self.registers = None if self.is_current else saved_registers(block["context"].address)
        self.depth = "-" if self.is_first else self.measure_depth()

    def has_started(self):
        if self.is_current:
            return True
        # A new task goes on at the first instruction of a routine, where no call returns to.
        place = gdb.execute("info symbol %d" % self.registers["pc"], to_string=True)
        return not re.match(r"(cokern_start_v\w+|cokern::arch::\S*start\S*) in section", place)

    def measure_depth(self):
        """The bytes of its stack that are in use now, and the size."""
        slot = at(self.address, "cokern::pool::slot::Slot")
        size = int(slot["pool"].dereference()["size"])
        used = self.registers and word_in(slot["limit"]) + size - self.registers["sp"]
        # Otherwise it is on the processor, or on a coroutine's stack.
        return "%s/%d" % (used if used and 0 < used <= size else "?", size)


def saved_registers(context):
    """Reads a `Context`. Each layout is drawn in its CPU's module under arch/."""
    cpu = gdb.selected_inferior().architecture().name()
    if "x86-64" in cpu or "aarch64" in cpu:
        names = ["sp", "pc"] + (["rbx", "rbp"] if "x86-64" in cpu else ["x19", "x29"])
        return {name: word(context, index) for index, name in enumerate(names)}
    frame = gdb.lookup_type("cokern::arch::cpu::Frame")
    if "riscv" in cpu:
        names = ["fp", "s1", "pc"]
    else:
        # Thumb-1 cannot push the high registers, so its switch saves them last.
        is_thumb_1 = find_variable(r"cokern::arch::cpu::profile::CURRENT")
        names = (HIGH + LOW if is_thumb_1 else LOW + HIGH) + ["pc"]
    top = word(context) + frame.sizeof
    registers = {name: word(top, index - len(names)) for index, name in enumerate(names)}
    return dict(registers, sp=top, pc=registers["pc"] & ~1)


def find_variable(prefix, found={}):
    """The static whose path starts so. A thread-local's goes on, as each compiler sees fit."""
    key = (gdb.current_progspace().filename, prefix)
    if not (found.get(key) and found[key].is_valid()):
        # Only in C does the listing give whole names.
        with language("c"):
            listing = gdb.execute("info variables -q -n ^" + prefix, to_string=True)
        names = re.findall(r" (%s\S*);" % prefix, listing)
        symbols = (gdb.lookup_global_symbol(n) or gdb.lookup_static_symbol(n) for n in names)
        placed = (s for s in symbols if s and s.addr_class != gdb.SYMBOL_LOC_OPTIMIZED_OUT)
        found[key] = next(placed, None)
    return found[key]


@contextlib.contextmanager
def language(name):
    before = gdb.parameter("language")
    gdb.execute("set language " + name, to_string=True)
    try:
        yield
    finally:
        gdb.execute("set language " + before, to_string=True)


@contextlib.contextmanager
def undisturbed():
    """Leaves the selected thread and frame as they were."""
    if not gdb.selected_thread():
        raise gdb.GdbError("There is no process, core file or remote target.")
    thread, level = gdb.selected_thread(), gdb.selected_frame().level()
    try:
        yield
    finally:
        thread.switch()
        gdb.execute("select-frame %d" % level)


def all_tasks():
    """Every scheduler's tasks. On Linux each thread may have a scheduler."""
    tasks, seen = [], set()
    with undisturbed(), language("rust"):
        # On Linux each thread has a pointer to its own.
        pointer = find_variable("cokern::platform::hosted::run::SCHEDULER")
        symbol = pointer or find_variable("cokern::platform::bare::SCHEDULER")
        if not symbol:
            raise gdb.GdbError("cokern is not here, or has no debug information: set `debug = true`.")
        for thread in sorted(gdb.selected_inferior().threads(), key=lambda thread: thread.num):
            thread.switch()
            try:
                address = symbol.value(gdb.newest_frame()).address
            except gdb.error as error:
                print("Skipping thread %d: %s" % (thread.num, error))
                continue
            scheduler = at(word(address) if pointer else address, "cokern::kernel::scheduler::Scheduler")
            address = word_in(scheduler["live"])
            while address and address not in seen:
                seen.add(address)
                tasks.append(Task(address, scheduler, thread))
                address = tasks[-1].next
    return tasks


def choose(which):
    """Tasks by id or name. An id means one on the selected thread, if that has a scheduler."""
    tasks = all_tasks()
    if which.isdecimal():
        here = [task for task in tasks if task.thread == gdb.selected_thread()]
        tasks = [task for task in here or tasks if task.id == int(which)]
    elif which.lower() != "all":
        tasks = [task for task in tasks if task.name == which]
    if not tasks:
        raise gdb.GdbError("There is no task %s: see `cokern tasks`." % quoted(which))
    return tasks


class FrameId:
    def __init__(self, sp, pc):
        self.sp, self.pc = sp, pc


class Detour(gdb.unwinder.Unwinder):
    """Makes a parked task look like the innermost frame's caller, with no register written."""

    def __init__(self):
        super().__init__("cokern")
        self.registers = self.level = None

    def __call__(self, frame):
        if not self.registers or frame.level() != self.level:
            return None
        sp, pc = frame.read_register("sp"), frame.read_register("pc")
        # gdb stops at a caller that lies below its callee, so this frame claims to be just below.
        below = gdb.Value(self.registers["sp"] - 8).cast(sp.type)
        caller = frame.create_unwind_info(FrameId(below, pc))
        for register in frame.architecture().registers():
            # Cortex-M's unwinder asks for the processor's mode and all of its stack pointers.
            if re.fullmatch(r"xpsr|cpsr|fpscr|[mp]sp(_n?s)?", register.name, re.IGNORECASE):
                is_ours = register.name.startswith("psp")
                value = frame.read_register(register)
                ours = gdb.Value(self.registers["sp"]).cast(value.type) if is_ours else value
                caller.add_saved_register(register, ours)
        for name, number in self.registers.items():
            caller.add_saved_register(name, gdb.Value(number).cast(frame.read_register(name).type))
        return caller

    @contextlib.contextmanager
    def into(self, task):
        """Yields the task's innermost frame."""
        task.thread.switch()
        if task.is_current:
            yield gdb.newest_frame()
            return
        frame = gdb.newest_frame()
        while frame.type() == gdb.INLINE_FRAME:
            frame = frame.older()
        self.registers, self.level = task.registers, frame.level()
        try:
            gdb.invalidate_cached_frames()
            frame = gdb.newest_frame()
            while frame.level() <= self.level:
                frame = frame.older()
            yield frame
        finally:
            self.registers = None
            gdb.invalidate_cached_frames()


DETOUR = Detour()
gdb.unwinder.register_unwinder(None, DETOUR, replace=True)


class WithoutGenerics(FrameDecorator):
    def function(self):
        name = super().function()
        if not isinstance(name, str) or self.inferior_frame().language() != "rust":
            return name
        count = 1
        while count:
            name, count = re.subn(r"(?<=[\w}])<(?:->|[^<>])*(?<!-)>", "", name)
        return name


class Brief:
    """A frame filter that leaves out what only catches panics or calls closures."""

    PLUMBING = re.compile(
        r"__rust_try|core::ops::function::|core::panic::unwind_safe::|std::panic(king)?::catch_unwind"
        r"|cokern::platform::\S*::catch|cokern::(scope|spawn)::[^<]*\{closure#"
    )
    name, priority, enabled, innermost_level = "cokern", 100, False, 0

    def filter(self, frames):
        for frame in frames:
            plain = frame.inferior_frame()
            if plain.level() >= self.innermost_level and not self.PLUMBING.match(plain.name() or ""):
                yield WithoutGenerics(frame)


BRIEF = gdb.frame_filters["cokern"] = Brief()


def for_each_stack(which, action):
    for task in choose(which):
        print("\nTask %d %s on thread %d, %s" % (task.id, quoted(task.name), task.thread.num, task.state))
        if not task.has_started():
            print("It has not started.")
            continue
        with undisturbed(), DETOUR.into(task) as innermost:
            action(innermost)


def split_task(arguments):
    """The first word or quoted name, and the rest."""
    first, rest = re.match(r'\s*("[^"]*"|\S*)\s*(.*)', arguments).groups()
    return first.strip('"') if first else "all", rest


def frames_from(frame):
    while frame:
        yield frame
        frame = frame.older()


class Cokern(gdb.Command):
    """Look at cokern's tasks."""

    def __init__(self):
        super().__init__("cokern", gdb.COMMAND_STACK, prefix=True)

    def invoke(self, arguments, from_tty):
        gdb.execute("help cokern")


class Tasks(gdb.Command):
    """List every task.
Usage: cokern tasks
DEPTH is the bytes of a parked task's stack that are in use now."""

    def __init__(self):
        super().__init__("cokern tasks", gdb.COMMAND_STACK)

    def invoke(self, arguments, from_tty):
        tasks = all_tasks()
        if not tasks:
            print("No scheduler is running.")
            return
        row = "%6s %4s  %-9s %-19s %14s  %s"
        print(row % ("THREAD", "ID", "PRIORITY", "STATE", "DEPTH", "NAME"))
        for task in tasks:
            cells = (task.thread.num, task.id, task.priority, task.state, task.depth)
            print(row % (*cells, quoted(task.name)))


class Backtrace(gdb.Command):
    """Print a task's backtrace, whether it is running or parked.
Usage: cokern bt [ID | NAME | all] [OPTION]...
The options are those of `backtrace`, such as -full. Frames that only catch panics or call
closures are left out, unless you give -no-filters."""

    def __init__(self):
        super().__init__("cokern bt", gdb.COMMAND_STACK)

    def invoke(self, arguments, from_tty):
        which, options = split_task(arguments)
        if which.startswith("-"):
            which, options = "all", arguments

        def show(innermost):
            count = sum(1 for _ in frames_from(innermost))
            BRIEF.enabled, BRIEF.innermost_level = True, innermost.level()
            try:
                gdb.execute("backtrace %s -- -%d" % (options, count))
            finally:
                BRIEF.enabled = False

        for_each_stack(which, show)


class Apply(gdb.Command):
    """Run a command with a task's frames in view, numbered as `cokern bt` shows them.
Usage: cokern apply ID|NAME|all COMMAND
For example: cokern apply 3 frame apply level 8 info locals"""

    def __init__(self):
        super().__init__("cokern apply", gdb.COMMAND_STACK)

    def invoke(self, arguments, from_tty):
        which, command = split_task(arguments)
        if not command:
            raise gdb.GdbError("Usage: cokern apply ID|NAME|all COMMAND")

        def run(innermost):
            innermost.select()
            gdb.execute(command)

        for_each_stack(which, run)


for command in (Cokern, Tasks, Backtrace, Apply):
    command()
