/* The library that is preloaded into every process of a test. It logs the functions that are
 * entered, the paths that are accessed and the processes that are started. The log is one
 * memory-mapped file, so a crash loses nothing and no descriptor stays open. trace.py creates and
 * reads that file, and documents the events.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

/* trace.py has the same values. */
#define TRACE_VARIABLE "SHORTLIST_NATIVE_TRACE"
#define REGION_BYTES (32u << 20)
#define OFFSET_BITS 36

enum path_event {
    PATH_READ = 'r',
    PATH_WRITE = 'w',
    PATH_APPEND = 'a',
    PATH_MAKE_DIRECTORY = 'm',
    PATH_MAKE_SYMLINK = 'k',
    PATH_LIST = 'd',
    PATH_WALK = 'g',
    PATH_EXECUTE = 'x',
    PATH_ACCESS = 's',
    PATH_STAT = 't',
    PATH_RESOLVE = 'l',
};

enum process_event {
    PROCESS_START = 'S',
    PROCESS_FORK = 'F',
    PROCESS_SPAWN = 'P',
    PROCESS_MODULE = 'M',
    PROCESS_MODULE_SCAN = 'L',
    PROCESS_GETENV = 'V',
    PROCESS_EXEC = 'X',
    PROCESS_EXEC_FAILURE = 'C',
    PROCESS_EXIT = 'E',
    PROCESS_IMMEDIATE_EXIT = 'Q',
};

#define MAX_ADDRESSES (REGION_BYTES / sizeof(uint64_t))
#define MAX_MODULES 2048
#define MAX_CALL_DEPTH 512
#define THREAD_LOCAL __thread __attribute__((tls_model("initial-exec")))

static struct trace {
    uint64_t text_size, address_count, has_lost_events, reserved;
    char text[REGION_BYTES];
    uint64_t addresses[MAX_ADDRESSES];
} *trace;

static struct module {
    uintptr_t base, start, end;
    uint64_t id;
} modules[MAX_MODULES];
static unsigned module_count;
static uint64_t dlclose_count; /* After a dlclose, an address may belong to another function. */

static void log_path_event(enum path_event kind, int directory_fd, const char *path);

/* Return the value of the variable `name`, or NULL. Reading `environ` directly works before libc is
 * initialized, and in shells that replace getenv. */
static char *find_variable(const char *name) {
    size_t length = strlen(name);
    for (char **entry = environ; length && entry && *entry; entry++)
        if (!strncmp(*entry, name, length) && (*entry)[length] == '=') return *entry + length + 1;
    return NULL;
}

/* Return the FNV-1a hash of `text`. */
static uint64_t hash_string(const char *text) {
    uint64_t hash = 14695981039346656037u;
    while (*text) hash = (hash ^ (unsigned char)*text++) * 1099511628211u;
    return hash;
}

/* Add `key` to a lock-free set. Return 1 if it is new or the set is full. The small table is tried
 * first, because a page fault costs more than the rest of a hook. */
static int insert_key(uint64_t key) {
    static uint64_t small[1 << 12], medium[1 << 15], large[1 << 21];
    static const struct { uint64_t *buckets, mask; } tables[] = {
        {small, (1 << 12) - 1}, {medium, (1 << 15) - 1}, {large, (1 << 21) - 1}};
    key = key * 0x9e3779b97f4a7c15u ?: 1; /* 0 marks an empty bucket. */
    for (int level = 0; level < 3; level++)
        for (uint64_t probe = 0; probe < 4u << level; probe++) {
            uint64_t *bucket = &tables[level].buckets[((key >> 40) + probe) & tables[level].mask];
            uint64_t stored = __atomic_load_n(bucket, __ATOMIC_RELAXED);
            if (!stored && __atomic_compare_exchange_n(bucket, &stored, key, 0, __ATOMIC_RELAXED,
                                                       __ATOMIC_RELAXED))
                return 1;
            if (stored == key) return 0;
        }
    return 1;
}

static void append_event(const char *event) {
    uint64_t size = strlen(event) + 1;
    uint64_t offset = __atomic_fetch_add(&trace->text_size, size, __ATOMIC_RELAXED);
    if (offset + size > REGION_BYTES) trace->has_lost_events = 1;
    else memcpy(trace->text + offset, event, size);
}

static void log_process_event(enum process_event kind, long number, const char *text) {
    char event[strnlen(text, PATH_MAX) + 48];
    snprintf(event, sizeof event, "%c%ld %ld %s", kind, syscall(SYS_getpid), number, text);
    append_event(event);
}

/* Log the module `info` and store its address range, unless it is known. */
static int register_module(struct dl_phdr_info *info, size_t info_size, void *unused) {
    struct module module = {info->dlpi_addr, UINTPTR_MAX, 0, 0};
    for (int index = 0; index < info->dlpi_phnum; index++) {
        const ElfW(Phdr) *segment = &info->dlpi_phdr[index];
        uintptr_t start = module.base + segment->p_vaddr;
        if (segment->p_type != PT_LOAD) continue;
        if (start < module.start) module.start = start;
        if (start + segment->p_memsz > module.end) module.end = start + segment->p_memsz;
    }
    const char *name = info->dlpi_name;
    if (!insert_key(hash_string(name) + module.start + (dlclose_count << 48))) return 0;
    char path[PATH_MAX] = "";
    if (!*name) syscall(SYS_readlinkat, AT_FDCWD, "/proc/self/exe", path, sizeof path - 1);
    else if (*name == '/') strncpy(path, name, sizeof path - 1);
    else if (!strchr(name, '/')) return 0; /* The vDSO. */
    else {
        char directory[PATH_MAX] = "";
        syscall(SYS_getcwd, directory, sizeof directory);
        snprintf(path, sizeof path, "%s/%s", directory, name);
    }
    module.id = hash_string(path) >> OFFSET_BITS;
    log_process_event(PROCESS_MODULE, module.id, path);
    /* dl_iterate_phdr holds a lock, so there is one writer. */
    if (module_count == MAX_MODULES) return 0;
    modules[module_count] = module;
    __atomic_store_n(&module_count, module_count + 1, __ATOMIC_RELEASE);
    return 0;
}

/* Store the pid. Every call after the first is in a forked child, and logs its parent. */
static void update_pid(void) {
    static long pid;
    if (pid) log_process_event(PROCESS_FORK, pid, "");
    pid = syscall(SYS_getpid);
}

/* Map the trace file on the first call, and return 1 if it is mapped. Every hook calls this, since
 * the constructors of other libraries may run before this library's. */
static int ensure_trace(void) {
    static int is_initialized;
    if (is_initialized || !environ) return trace != NULL;
    is_initialized = 1;
    int saved_errno = errno;
    const char *path = find_variable(TRACE_VARIABLE);
    int fd = path ? syscall(SYS_openat, AT_FDCWD, path, O_RDWR | O_CLOEXEC) : -1;
    if (fd >= 0) {
        void *mapping =
            (void *)syscall(SYS_mmap, 0, sizeof *trace, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
        syscall(SYS_close, fd);
        if (mapping != MAP_FAILED) {
            madvise(mapping, sizeof *trace, MADV_RANDOM); /* Read-ahead would fill unused pages. */
            trace = mapping;
            log_process_event(PROCESS_START, 0, "");
            dl_iterate_phdr(register_module, NULL);
            /* Unlike /proc/self/exe, this path includes the symlinks that led to the program. */
            log_path_event(PATH_RESOLVE, AT_FDCWD, (const char *)getauxval(AT_EXECFN));
            update_pid();
        }
    }
    errno = saved_errno;
    return trace != NULL;
}

/* Register the modules that were loaded since the last call, and then log the event `kind`. */
static void log_lifecycle_event(enum process_event kind) {
    int saved_errno = errno;
    if (ensure_trace()) {
        dl_iterate_phdr(register_module, NULL);
        log_process_event(kind, 0, "");
    }
    errno = saved_errno;
}

__attribute__((constructor)) static void handle_load(void) {
    if (ensure_trace()) pthread_atfork(NULL, NULL, update_pid);
}

__attribute__((destructor)) static void handle_exit(void) { log_lifecycle_event(PROCESS_EXIT); }

/* Function hooks */

/* Return the module id and offset of `address`, which are the same in every process, or 0. */
static uint64_t encode_address(uintptr_t address) {
    for (unsigned index = __atomic_load_n(&module_count, __ATOMIC_ACQUIRE); index--;)
        if (modules[index].start <= address && address < modules[index].end)
            return modules[index].id << OFFSET_BITS | (address - modules[index].base);
    return 0;
}

static THREAD_LOCAL struct { void *function; uintptr_t address, frame; } stack[MAX_CALL_DEPTH];
static THREAD_LOCAL unsigned depth;

/* Unlike `function`, the return address lies in the code that runs, even in an inlined copy. */
void __cyg_profile_func_enter(void *function, void *call_site) {
    uintptr_t address = (uintptr_t)__builtin_return_address(0);
    uintptr_t frame = (uintptr_t)__builtin_frame_address(0);
    while (depth && stack[depth - 1].frame < frame) depth--; /* Frames that longjmp has left. */
    uintptr_t caller = depth ? stack[depth - 1].address : 0;
    if (depth == MAX_CALL_DEPTH) depth--;
    stack[depth].function = function;
    stack[depth].address = address;
    stack[depth++].frame = frame;

    if (!insert_key(address + (caller + dlclose_count) * 0xff51afd7ed558ccdu)) return;
    if (!trace && !ensure_trace()) return;
    if (!encode_address(address)) log_lifecycle_event(PROCESS_MODULE_SCAN);
    uint64_t callee = encode_address(address);
    uint64_t index = __atomic_fetch_add(&trace->address_count, 2, __ATOMIC_RELAXED);
    if (!callee || index + 2 > MAX_ADDRESSES) {
        trace->has_lost_events = 1;
        return;
    }
    trace->addresses[index] = callee;
    trace->addresses[index + 1] = caller ? encode_address(caller) : 0;
}

void __cyg_profile_func_exit(void *function, void *call_site) {
    if (depth && stack[depth - 1].function == function) depth--;
}

/* File hooks */

/* Log the event `kind` for `path`, which is absolute or relative to `directory_fd`. */
static void log_path_event(enum path_event kind, int directory_fd, const char *path) {
    int saved_errno = errno;
    if (path && ensure_trace()) {
        char event[PATH_MAX + strnlen(path, PATH_MAX) + 3], fd_path[32];
        long directory_length = 0;
        if (*path != '/' && directory_fd == AT_FDCWD) {
            directory_length = syscall(SYS_getcwd, event + 1, PATH_MAX) - 1;
        } else if (*path != '/') {
            snprintf(fd_path, sizeof fd_path, "/proc/self/fd/%d", directory_fd);
            directory_length = syscall(SYS_readlinkat, AT_FDCWD, fd_path, event + 1, PATH_MAX);
        }
        if (directory_length >= 0) {
            event[0] = kind;
            snprintf(event + 1 + directory_length, sizeof event - 1 - directory_length, "%s%s",
                     directory_length ? "/" : "", path);
            if (insert_key(hash_string(event))) append_event(event);
        }
    }
    errno = saved_errno;
}

static enum path_event classify_open_flags(int flags) {
    if (flags & (O_DIRECTORY | O_PATH)) return PATH_ACCESS;
    if (flags & (O_TRUNC | O_EXCL)) return PATH_WRITE;
    return (flags & O_ACCMODE) == O_WRONLY ? PATH_APPEND : PATH_READ;
}

static enum path_event classify_fopen_mode(long mode_address) {
    const char *mode = (const char *)mode_address;
    if (*mode == 'w') return PATH_WRITE;
    return *mode == 'a' && !strchr(mode, '+') ? PATH_APPEND : PATH_READ;
}

/* Define `name`: run `before`, call the next definition of `name`, and run `after`. The six integer
 * arguments a to f are forwarded unchanged, so one signature suits every prototype. */
#define HOOK(name, before, after)                                                                  \
    long hook_##name(long, long, long, long, long, long) __asm__(#name);                           \
    long hook_##name(long a, long b, long c, long d, long e, long f) {                             \
        static long (*original)(long, long, long, long, long, long);                               \
        if (!original) original = dlsym(RTLD_NEXT, #name);                                         \
        if (!original) return errno = ENOSYS, -1;                                                  \
        before;                                                                                    \
        long result = original(a, b, c, d, e, f);                                                  \
        after;                                                                                     \
        return result;                                                                             \
    }
/* The path is read after the call, which reports an invalid pointer as EFAULT. */
#define PATH_HOOK(name, kind, directory_fd, path)                                                  \
    HOOK(name, ,                                                                                   \
         if (((int)result != -1 && result) || errno != EFAULT)                                     \
             log_path_event(kind, directory_fd, (const char *)(path)))
/* Hook `name` and its large-file variant. */
#define PATH_HOOKS_64(name, ...) PATH_HOOK(name, __VA_ARGS__) PATH_HOOK(name##64, __VA_ARGS__)

PATH_HOOKS_64(open, classify_open_flags(b), AT_FDCWD, a)
PATH_HOOKS_64(openat, classify_open_flags(c), a, b)
PATH_HOOK(__open_2, classify_open_flags(b), AT_FDCWD, a)
PATH_HOOK(__open64_2, classify_open_flags(b), AT_FDCWD, a)
PATH_HOOK(__openat_2, classify_open_flags(c), a, b)
PATH_HOOK(__openat64_2, classify_open_flags(c), a, b)
PATH_HOOKS_64(fopen, classify_fopen_mode(b), AT_FDCWD, a)
PATH_HOOKS_64(freopen, classify_fopen_mode(b), AT_FDCWD, a)
PATH_HOOKS_64(stat, PATH_STAT, AT_FDCWD, a)
PATH_HOOKS_64(lstat, PATH_STAT, AT_FDCWD, a)
PATH_HOOKS_64(__xstat, PATH_STAT, AT_FDCWD, b)
PATH_HOOKS_64(__lxstat, PATH_STAT, AT_FDCWD, b)
PATH_HOOKS_64(fstatat, PATH_STAT, a, b)
PATH_HOOKS_64(__fxstatat, PATH_STAT, b, c)
PATH_HOOK(statx, PATH_STAT, a, b)
PATH_HOOK(access, PATH_ACCESS, AT_FDCWD, a)
PATH_HOOK(eaccess, PATH_ACCESS, AT_FDCWD, a)
PATH_HOOK(euidaccess, PATH_ACCESS, AT_FDCWD, a)
PATH_HOOK(faccessat, PATH_ACCESS, a, b)
PATH_HOOK(__readlink_chk, PATH_ACCESS, AT_FDCWD, a)
PATH_HOOK(__readlinkat_chk, PATH_ACCESS, a, b)
PATH_HOOK(__realpath_chk, PATH_ACCESS, AT_FDCWD, a)
PATH_HOOK(canonicalize_file_name, PATH_ACCESS, AT_FDCWD, a)
PATH_HOOK(opendir, PATH_LIST, AT_FDCWD, a)
PATH_HOOK(fdopendir, PATH_LIST, a, "")
PATH_HOOKS_64(scandir, PATH_LIST, AT_FDCWD, a)
PATH_HOOKS_64(glob, PATH_WALK, AT_FDCWD, a)
PATH_HOOKS_64(ftw, PATH_WALK, AT_FDCWD, a)
PATH_HOOKS_64(nftw, PATH_WALK, AT_FDCWD, a)
PATH_HOOKS_64(creat, PATH_WRITE, AT_FDCWD, a)
PATH_HOOKS_64(mkstemp, PATH_WRITE, AT_FDCWD, a)
PATH_HOOKS_64(mkostemp, PATH_WRITE, AT_FDCWD, a)
PATH_HOOK(mkdtemp, PATH_MAKE_DIRECTORY, AT_FDCWD, a)
PATH_HOOK(mkdir, (int)result ? PATH_APPEND : PATH_MAKE_DIRECTORY, AT_FDCWD, a)
PATH_HOOK(symlink, (int)result ? PATH_ACCESS : PATH_MAKE_SYMLINK, AT_FDCWD, b)
PATH_HOOK(symlinkat, (int)result ? PATH_ACCESS : PATH_MAKE_SYMLINK, b, c)
PATH_HOOK(rename, PATH_WRITE, AT_FDCWD, b)
PATH_HOOK(renameat, PATH_WRITE, c, d)
PATH_HOOK(renameat2, PATH_WRITE, c, d)
PATH_HOOK(unlink, PATH_WRITE, AT_FDCWD, a)
PATH_HOOK(remove, PATH_WRITE, AT_FDCWD, a)
PATH_HOOK(unlinkat, PATH_WRITE, a, b)
PATH_HOOK(posix_spawn_file_actions_addopen, classify_open_flags(d), AT_FDCWD, c)
/* The path is logged before the call, which changes the meaning of a relative path. */
HOOK(chdir, log_path_event(PATH_RESOLVE, AT_FDCWD, (const char *)a), )

/* Before glibc 2.36, dlsym returns the oldest realpath, which rejects a null buffer. */
char *realpath(const char *path, char *resolved_path) {
    static char *(*original)(const char *, char *);
    if (!original) original = dlsym(RTLD_NEXT, "realpath");
    char buffer[PATH_MAX];
    char *result = original(path, resolved_path ?: buffer);
    log_path_event(PATH_ACCESS, AT_FDCWD, path);
    return result == buffer ? strdup(buffer) : result;
}

/* jemalloc calls readlink while it initializes, and dlsym may allocate, so use the system call. */
ssize_t readlinkat(int directory_fd, const char *path, char *buffer, size_t size) {
    ssize_t length = syscall(SYS_readlinkat, directory_fd, path, buffer, size);
    if (length >= 0 || errno != EFAULT) log_path_event(PATH_ACCESS, directory_fd, path);
    return length;
}

ssize_t readlink(const char *path, char *buffer, size_t size) {
    return readlinkat(AT_FDCWD, path, buffer, size);
}

/* Environment hook */

char *getenv(const char *name) {
    uintptr_t caller = (uintptr_t)__builtin_return_address(0);
    uint64_t module_id = ensure_trace() ? encode_address(caller) >> OFFSET_BITS : 0;
    if (module_id && insert_key(hash_string(name) + module_id))
        log_process_event(PROCESS_GETENV, module_id, name);
    return find_variable(name);
}

/* Process hooks. A program that is started but logs no PROCESS_START event is statically linked, or
 * was given an environment without the tracing variables. */

static void log_executable(int directory_fd, long path_address) {
    const char *path = (const char *)path_address;
    if (path && strchr(path, '/')) log_path_event(PATH_EXECUTE, directory_fd, path);
}

static void log_spawn(int error, pid_t *child_pid, long path_address) {
    log_executable(AT_FDCWD, path_address);
    if (!error && ensure_trace()) log_process_event(PROCESS_SPAWN, child_pid ? *child_pid : 0, "");
}

/* system and popen do not return the child's pid, so check that the child will be traced. */
static void log_untraced_shell(void) {
    if (ensure_trace() && !(find_variable(TRACE_VARIABLE) && find_variable("LD_PRELOAD")))
        log_process_event(PROCESS_SPAWN, 0, "");
}

static void reload_modules(void) {
    dlclose_count++;
    module_count = 0;
    log_lifecycle_event(PROCESS_MODULE_SCAN);
}

#define EXEC_HOOK(name, directory_fd, path)                                                        \
    HOOK(name, log_executable(directory_fd, path); log_lifecycle_event(PROCESS_EXEC),              \
         log_lifecycle_event(PROCESS_EXEC_FAILURE))
#define SPAWN_HOOK(name)                                                                           \
    HOOK(name, pid_t child_pid; a = a ?: (long)&child_pid, log_spawn(result, (pid_t *)a, b))

EXEC_HOOK(execve, AT_FDCWD, a)
EXEC_HOOK(execv, AT_FDCWD, a)
EXEC_HOOK(execvp, AT_FDCWD, a)
EXEC_HOOK(execvpe, AT_FDCWD, a)
EXEC_HOOK(execveat, a, b)
EXEC_HOOK(fexecve, AT_FDCWD, 0)
SPAWN_HOOK(posix_spawn)
SPAWN_HOOK(posix_spawnp)
HOOK(system, log_untraced_shell(), )
HOOK(popen, log_untraced_shell(), )
HOOK(dlclose, log_lifecycle_event(PROCESS_MODULE_SCAN), reload_modules())
HOOK(_exit, log_lifecycle_event(PROCESS_IMMEDIATE_EXIT), )
HOOK(_Exit, log_lifecycle_event(PROCESS_IMMEDIATE_EXIT), )

/* Define the variadic function `name`, which collects its arguments and calls `array_hook`. */
#define VARIADIC_EXEC_HOOK(name, array_hook, environment_expression)                               \
    int name(const char *path, const char *first, ...) {                                           \
        va_list rest;                                                                              \
        int count = 1;                                                                             \
        va_start(rest, first);                                                                     \
        for (const char *next = first; next; next = va_arg(rest, const char *)) count++;           \
        va_end(rest);                                                                              \
        const char *arguments[count];                                                              \
        arguments[0] = first;                                                                      \
        va_start(rest, first);                                                                     \
        for (int index = 1; index < count; index++) arguments[index] = va_arg(rest, const char *); \
        char **environment = environment_expression;                                               \
        va_end(rest);                                                                              \
        return array_hook((long)path, (long)arguments, (long)environment, 0, 0, 0);                \
    }
VARIADIC_EXEC_HOOK(execl, hook_execve, environ)
VARIADIC_EXEC_HOOK(execle, hook_execve, va_arg(rest, char **))
VARIADIC_EXEC_HOOK(execlp, hook_execvpe, environ)
