// The kernels of a file that the stand-in for nvcc has built, loaded for as long as that file is.
#include <cuda_runtime_api.h>
#include <nvrtc.h>
#include <stdio.h>
#include <stdlib.h>

namespace {

class sim_static_module {
  public:
    explicit sim_static_module(const char *source) {
        const char *const options[] = {"--std=c++17", "--minimal", "--gpu-architecture=sm_90"};
        nvrtcProgram program = nullptr;
        size_t size = 0;
        require(nvrtcCreateProgram(&program, source, "kernels.cu", 0, nullptr, nullptr), "read");
        require(nvrtcCompileProgram(program, 3, options), "compile");
        require(nvrtcGetCUBINSize(program, &size), "measure");
        char *image = new char[size];
        require(nvrtcGetCUBIN(program, image), "fetch");
        require(cudaLibraryLoadData(&library, image, nullptr, nullptr, 0, nullptr, nullptr, 0),
                "load");
        delete[] image;
        nvrtcDestroyProgram(&program);
    }

    sim_static_module(const sim_static_module &) = delete;

    ~sim_static_module() {
        cudaLibraryUnload(library);
    }

    const void *find(const char *name) const {
        cudaKernel_t kernel = nullptr;
        require(cudaLibraryGetKernel(&kernel, library, name), "find one of");
        return kernel;
    }

  private:
    static void require(int result, const char *action) {
        if (result != 0) {
            fprintf(stderr, "simulated GPU: cannot %s the kernels: error %d\n", action, result);
            abort();
        }
    }

    cudaLibrary_t library = nullptr;
};

} // namespace
