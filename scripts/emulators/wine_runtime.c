/* What Microsoft's runtime would give to a Rust program, and MinGW's lacks or gets wrong. It is for tests only. */

int _fltused;

/* Rust's panics name this table, but never call it. */
void *type_info_table __asm__("\"??_7type_info@@6B@\"");

/* Touches each page of a new stack frame of RAX bytes, and changes no register. */
__asm__(".text\n"
        ".globl __chkstk, ___chkstk_ms\n"
        "__chkstk: ___chkstk_ms:\n"
        "  push %rcx\n"
        "  push %rax\n"
        "  lea 24(%rsp), %rcx\n"
        "1:sub $4096, %rcx\n"
        "  testb $0, (%rcx)\n"
        "  sub $4096, %rax\n"
        "  ja 1b\n"
        "  pop %rax\n"
        "  pop %rcx\n"
        "  ret\n");

/* MinGW's own round twice. With -mfma, each of these is one instruction. */
float fmaf(float a, float b, float c) { return __builtin_fmaf(a, b, c); }
double fma(double a, double b, double c) { return __builtin_fma(a, b, c); }
