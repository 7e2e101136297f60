/* Asking cpuid, /proc and /sys about the CPU. */
#include "runtime/cpu/machine.h"

#include "runtime/paths.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/utsname.h>
#include <unistd.h>

#ifdef __x86_64__
#include <cpuid.h>
#endif

enum { MOST_CPUS = 8192, CACHE_INDICES = 8, USUAL_CACHE_BYTES = 8 << 20 };

/* The start of a file, as a string; empty if it cannot be read. */
static bool read_start(const char *path, char *text, size_t size) {
    const int file = open(path, O_RDONLY | O_CLOEXEC);
    const ssize_t length = file < 0 ? -1 : read(file, text, size - 1);
    if (file >= 0) {
        close(file);
    }
    text[length > 0 ? length : 0] = '\0';
    return length > 0;
}

/* ---- How many CPUs ---- */

/* The first two numbers in a file; 0 for one that is not there, or that follows a word. */
static void read_numbers(const char *folder, const char *name, int64_t *first, int64_t *second) {
    char path[PATH_MAX];
    char text[64] = "";
    if (fgi_join_path(path, folder, name)) {
        read_start(path, text, sizeof text);
    }
    char *rest = NULL;
    *first = strtoll(text, &rest, 10);
    *second = strtoll(rest, NULL, 10);
}

static int tighter(int a, int b) {
    return a == 0 || (b != 0 && b < a) ? b : a;
}

static int group_quota(const char *folder, bool unified) {
    int64_t quota = 0;
    int64_t period = 0;
    if (unified) {
        read_numbers(folder, "cpu.max", &quota, &period);
    } else {
        int64_t unused = 0;
        read_numbers(folder, "cpu.cfs_quota_us", &quota, &unused);
        read_numbers(folder, "cpu.cfs_period_us", &period, &unused);
    }
    if (quota <= 0 || period <= 0 || quota / period >= MOST_CPUS) {
        return 0;
    }
    return (int)((quota - 1) / period + 1);
}

/* Any ancestor may set the limit, and in a container the group's own path may not be visible. */
static int lineage_quota(const char *root, bool unified, char *group) {
    int quota = 0;
    for (char *end = group + strlen(group); end; end = strrchr(group, '/')) {
        *end = '\0';
        char folder[PATH_MAX];
        if (snprintf(folder, sizeof folder, "%s%s%s", root, unified ? "" : "/cpu", group) <
            PATH_MAX) {
            quota = tighter(quota, group_quota(folder, unified));
        }
    }
    return quota;
}

static bool lists_cpu(char *controllers) {
    for (const char *name = strsep(&controllers, ","); name; name = strsep(&controllers, ",")) {
        if (strcmp(name, "cpu") == 0) {
            return true;
        }
    }
    return false;
}

int fgi_cpu_quota(const char *membership, const char *root) {
    char text[8192];
    read_start(membership, text, sizeof text);
    int quota = 0;
    char *rest = text;
    /* A line is "number:controllers:group", with no controllers for the unified hierarchy. */
    for (char *line = strsep(&rest, "\n"); line; line = strsep(&rest, "\n")) {
        strsep(&line, ":");
        char *controllers = strsep(&line, ":");
        const bool unified = controllers && !controllers[0];
        if (line && (unified || lists_cpu(controllers))) {
            quota = tighter(quota, lineage_quota(root, unified, line));
        }
    }
    return quota;
}

typedef struct CpuMask {
    cpu_set_t sets[MOST_CPUS / CPU_SETSIZE];
} CpuMask;

/* Under OMP_PROC_BIND, an OpenMP runtime in the process pins the main thread to one place. Only
 * that runtime still knows the CPUs that the process was given. */
static void add_openmp_places(CpuMask *mask) {
    void *gomp = dlopen("libgomp.so.1", RTLD_LAZY | RTLD_NOLOAD);
    void *runtime = gomp ? gomp : RTLD_DEFAULT;
    int (*binds)(void) = (int (*)(void))dlsym(runtime, "omp_get_proc_bind");
    int (*places)(void) = (int (*)(void))dlsym(runtime, "omp_get_num_places");
    int (*size)(int) = (int (*)(int))dlsym(runtime, "omp_get_place_num_procs");
    void (*list)(int, int *) = (void (*)(int, int *))dlsym(runtime, "omp_get_place_proc_ids");
    const int count = binds && places && size && list && binds() ? places() : 0;
    for (int place = 0; place < count && size(place) <= CPU_SETSIZE; place++) {
        int cpus[CPU_SETSIZE];
        list(place, cpus);
        for (int i = 0; i < size(place); i++) {
            CPU_SET_S((size_t)cpus[i], sizeof *mask, mask->sets);
        }
    }
    if (gomp) {
        dlclose(gomp);
    }
}

static CpuMask allowed_cpus(void) {
    CpuMask mask = {0};
    sched_getaffinity(0, sizeof mask, mask.sets);
    add_openmp_places(&mask);
    return mask;
}

void fgi_allow_process_cpus(pthread_t thread) {
    CpuMask mask = allowed_cpus();
    CpuMask main_thread = {0};
    sched_getaffinity(getpid(), sizeof main_thread, main_thread.sets);
    CPU_OR_S(sizeof mask, mask.sets, mask.sets, main_thread.sets);
    pthread_setaffinity_np(thread, sizeof mask, mask.sets);
}

int fgi_usable_cpus(void) {
    const CpuMask mask = allowed_cpus();
    const int allowed = CPU_COUNT_S(sizeof mask, mask.sets);
    const int count = tighter(allowed ? allowed : (int)sysconf(_SC_NPROCESSORS_ONLN),
                              fgi_cpu_quota("/proc/self/cgroup", "/sys/fs/cgroup"));
    return count > 1 ? count : 1;
}

/* ---- What kind ---- */

int64_t fgi_cache_bytes(void) {
    /* /sys gives the cache that one core can use, where sysconf may give the whole socket's. */
    int64_t largest = 0;
    for (int index = 0; index < CACHE_INDICES; index++) {
        char path[64];
        char text[32];
        snprintf(path, sizeof path, "/sys/devices/system/cpu/cpu0/cache/index%d/size", index);
        if (!read_start(path, text, sizeof text)) {
            break;
        }
        char *unit = NULL;
        const int64_t number = strtoll(text, &unit, 10);
        const int64_t bytes = number * (*unit == 'M' ? 1 << 20 : 1 << 10);
        largest = bytes > largest ? bytes : largest;
    }
#ifdef _SC_LEVEL3_CACHE_SIZE
    largest = largest > 0 ? largest : sysconf(_SC_LEVEL3_CACHE_SIZE);
    largest = largest > 0 ? largest : sysconf(_SC_LEVEL2_CACHE_SIZE);
#endif
    return largest > 0 ? largest : USUAL_CACHE_BYTES;
}

#ifdef __x86_64__

typedef struct Leaf {
    unsigned eax, ebx, ecx, edx;
} Leaf;

/* Zeros if the CPU has no such leaf. */
static Leaf cpuid(unsigned number, unsigned subleaf) {
    Leaf leaf = {0};
    __get_cpuid_count(number, subleaf, &leaf.eax, &leaf.ebx, &leaf.ecx, &leaf.edx);
    return leaf;
}

/* These builtins also check that the operating system saves the wide registers. */
int fgi_vector_bytes(void) {
    __builtin_cpu_init();
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") ||
        !(cpuid(1, 0).ecx & bit_F16C)) {
        return 16;
    }
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
        __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl")) {
        return 64;
    }
    return 32;
}

MachineText fgi_cpu_name(void) {
    const Leaf leaves[] = {cpuid(0x80000002, 0), cpuid(0x80000003, 0), cpuid(0x80000004, 0)};
    char brand[sizeof leaves + 1] = "";
    memcpy(brand, leaves, sizeof leaves);
    for (size_t length = strlen(brand); length > 0 && brand[length - 1] == ' '; length--) {
        brand[length - 1] = '\0';
    }
    MachineText name;
    snprintf(name.chars, sizeof name.chars, "%s", brand[0] ? brand + strspn(brand, " ") : "x86-64");
    return name;
}

/* The vendor, model and feature words, without those that differ from core to core. */
MachineText fgi_cpu_identity(void) {
    const Leaf model = cpuid(1, 0);
    const Leaf features = cpuid(7, 0);
    const Leaf more = cpuid(7, 1);
    MachineText identity;
    snprintf(identity.chars, sizeof identity.chars, "x86-64 %x %x %x %x %x %x %x %x %x %x %d",
             cpuid(0, 0).ebx, model.eax, model.ecx, model.edx, features.ebx, features.ecx,
             features.edx, more.eax, more.edx, cpuid(0x80000001, 0).ecx, fgi_vector_bytes());
    return identity;
}

#else

int fgi_vector_bytes(void) {
    return 16;
}

MachineText fgi_cpu_name(void) {
    struct utsname system;
    MachineText name;
    snprintf(name.chars, sizeof name.chars, "%s", uname(&system) == 0 ? system.machine : "CPU");
    return name;
}

MachineText fgi_cpu_identity(void) {
    char model[32];
    read_start("/sys/devices/system/cpu/cpu0/regs/identification/midr_el1", model, sizeof model);
    MachineText identity;
    snprintf(identity.chars, sizeof identity.chars, "%.32s %lx %lx %s", fgi_cpu_name().chars,
             getauxval(AT_HWCAP), getauxval(AT_HWCAP2), model);
    return identity;
}

#endif
