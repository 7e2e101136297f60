row_files = [
  '__init__.py',
  'draws.py',
  'elementwise.py',
  'factories.py',
  'indexing.py',
  'layers.py',
  'lists.py',
  'movement.py',
  'operands.py',
  'products.py',
  'reductions.py',
  'special.py',
]
foreach name : row_files
  python_package += fs.copyfile(name)
endforeach
if install_python
  python_installation.install_sources(row_files, subdir: 'fusegraph/torch/_rows')
endif
