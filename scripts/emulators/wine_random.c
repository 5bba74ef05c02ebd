/* bcryptprimitives.dll, from which Rust takes its random numbers, and which Wine 8 lacks. */

unsigned char SystemFunction036(void *bytes, unsigned long len);

__declspec(dllexport) int ProcessPrng(void *bytes, unsigned long long len) { return SystemFunction036(bytes, len); }
