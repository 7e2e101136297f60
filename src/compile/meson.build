sources += files(
  'accounts.c',
  'c_compiler.c',
  'compile.c',
  'compile_policy.c',
  'compile_queue.c',
  'compile_threads.c',
  'compiler.c',
  'components.c',
  'disk_cache.c',
  'dump.c',
  'kernel_cache.c',
  'kernel_store.c',
  'memory_plan.c',
  'module_table.c',
  'numbers.c',
  'order.c',
  'outline.c',
  'page.c',
  'pipeline.c',
  'process.c',
  'report.c',
  'review.c',
  'step_titles.c',
  'steps.c',
  'strided_inputs.c',
  'toolchains.c',
  'totals.c',
  'user_ops.c',
)
sources += files(have_cuda ? 'cuda/nvrtc.c' : 'cuda/no_nvrtc.c')

# The page comes first, and then the files that it names.
page_files = files(
  'page/index.html',
  'page/style.css',
  'page/elements.js',
  'page/model.js',
  'page/folds.js',
  'page/drawing.js',
  'page/panel.js',
  'page/profile.js',
  'page/main.js',
)
sources += custom_target(
  input: [files('../../scripts/embed.py'), page_files],
  output: 'embedded_page.h',
  command: [python, '@INPUT@', '@OUTPUT@'],
)
