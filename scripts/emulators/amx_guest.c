/* Lets programs use AMX on a Linux that was started without it, as it must be on Bochs.
 *
 * amx_guest          stops in Bochs's debugger, whose script then turns AMX on behind the back of Linux.
 * amx_guest PROGRAM  runs a program whose request to use AMX succeeds without reaching Linux. */
#include <asm/prctl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

int main(int argc, char **argv) {
    if (argc == 1) {
        __asm__ volatile("xchg %bx, %bx");
        return 0;
    }
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_arch_prctl, 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args)),
        BPF_JUMP(BPF_JMP | BPF_JEQ, ARCH_REQ_XCOMP_PERM, 0, 1),
        /* The error number zero is a success. */
        BPF_STMT(BPF_RET, SECCOMP_RET_ERRNO),
        BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {sizeof rules / sizeof *rules, rules};
    if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0) {
        execv(argv[1], argv + 1);
    }
    perror(argv[1]);
    return 1;
}
