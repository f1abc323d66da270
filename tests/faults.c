/* Preloaded into the command. Numbers its calls on paths below $FAULT_ROOT, and at call number $FAULT_AT fails with
   EIO or, if $FAULT_KILLS is set, dies. $FAULT_MARK is created if that call was reached. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static int calls;

static int fails(const char *path) {
    if (!strstr(path, getenv("FAULT_ROOT")) || __sync_add_and_fetch(&calls, 1) != atoi(getenv("FAULT_AT"))) return 0;
    mknod(getenv("FAULT_MARK"), S_IFREG | 0600, 0);
    if (getenv("FAULT_KILLS")) raise(SIGKILL);
    errno = EIO;
    return 1;
}

static int fails_on(int descriptor) {
    char link[32], path[4096] = {0};
    snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
    return readlink(link, path, sizeof path - 1) > 0 && fails(path);
}

#define WRAP(type, name, parameters, arguments, condition) \
    type name parameters { return condition ? (type)-1 : ((type(*) parameters)dlsym(RTLD_NEXT, #name))arguments; }

/* These are declared under other names, since the headers make the first variadic. */
int faulty_open(const char *path, int flags, mode_t mode) __asm__("open64");
int faulty_open(const char *path, int flags, mode_t mode) {
    return fails(path) ? -1 : ((int (*)(const char *, int, mode_t))dlsym(RTLD_NEXT, "open64"))(path, flags, mode);
}

void *opendir(const char *path) {
    return fails(path) ? NULL : ((void *(*)(const char *))dlsym(RTLD_NEXT, "opendir"))(path);
}

WRAP(int, mkdir, (const char *path, mode_t mode), (path, mode), fails(path))
WRAP(int, rmdir, (const char *path), (path), fails(path))
WRAP(int, unlink, (const char *path), (path), fails(path))
WRAP(int, unlinkat, (int directory, const char *path, int flags), (directory, path, flags), fails_on(directory))
WRAP(int, rename, (const char *from, const char *to), (from, to), fails(to))
WRAP(int, fsync, (int file), (file), fails_on(file))
WRAP(int, fchmod, (int file, mode_t mode), (file, mode), fails_on(file))
WRAP(ssize_t, read, (int file, void *bytes, size_t size), (file, bytes, size), fails_on(file))
WRAP(ssize_t, pread64, (int file, void *bytes, size_t size, off_t at), (file, bytes, size, at), fails_on(file))
WRAP(ssize_t, write, (int file, const void *bytes, size_t size), (file, bytes, size), fails_on(file))
