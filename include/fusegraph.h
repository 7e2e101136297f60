/* fusegraph: build a graph of tensor ops, fuse it into few kernels, run it on a GPU or the CPU.
 *
 *   fusegraph/core.h     errors, element types, options, contexts
 *   fusegraph/tensor.h   tensors: owned or wrapped memory, .npy files
 *   fusegraph/graph.h    graphs and values, graph mode and eager mode, .fg files
 *   fusegraph/ops.h      one builder for each op
 *   fusegraph/program.h  compile, bind, run, measure
 *   fusegraph/host.h     running on a framework's own stream and allocator
 *   fusegraph/profile.h  where a run's time goes
 *   fusegraph/export.h   a program as source code that runs without the library
 *   fusegraph/weights.h  safetensors files as named, frozen tensors
 */
#ifndef FUSEGRAPH_H
#define FUSEGRAPH_H

#include "fusegraph/core.h"
#include "fusegraph/export.h"
#include "fusegraph/graph.h"
#include "fusegraph/host.h"
#include "fusegraph/ops.h"
#include "fusegraph/profile.h"
#include "fusegraph/program.h"
#include "fusegraph/tensor.h"
#include "fusegraph/weights.h"

#endif
