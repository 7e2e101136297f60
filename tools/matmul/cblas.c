/* The product by cblas_sgemm. */
#include "matmul/direct.h"

#include "support.h"

#ifdef FG_HAVE_BLAS

#include <cblas.h>
#include <dlfcn.h>
#include <stdlib.h>

typedef __typeof__(cblas_sgemm) *Sgemm;

static Sgemm find_sgemm(void) {
    const char *names[] = {getenv("FUSEGRAPH_BLAS"), "libopenblas.so.0", "libopenblaso.so.0",
                           "libcblas.so.3", "libblas.so.3"};
    Sgemm sgemm = NULL;
    for (size_t i = 0; i < sizeof names / sizeof names[0] && sgemm == NULL; i++) {
        void *library = names[i] == NULL ? NULL : dlopen(names[i], RTLD_NOW | RTLD_NOLOAD);
        if (library != NULL) {
            sgemm = (Sgemm)dlsym(library, "cblas_sgemm");
            dlclose(library);
        }
    }
    return sgemm;
}

bool time_cblas(fg_context *context, Operands operands, int runs, double *microseconds) {
    (void)context;
    Sgemm sgemm = find_sgemm();
    if (sgemm == NULL) {
        return fail("no CBLAS library is in use; `fusegraph info` says why");
    }
    int n = operands.size;
    double start = clock_us();
    for (int run = 0; run < runs; run++) {
        sgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, n, n, n, 1, operands.a, n, operands.b, n,
              0, operands.c, n);
    }
    *microseconds = (clock_us() - start) / runs;
    return true;
}

#else

bool time_cblas(fg_context *context, Operands operands, int runs, double *microseconds) {
    (void)context, (void)operands, (void)runs;
    *microseconds = 0;
    return fail("this build has no CBLAS");
}

#endif
