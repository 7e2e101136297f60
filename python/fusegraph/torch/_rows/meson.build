row_files = [
  '__init__.py',
  'elementwise.py',
  'layers.py',
  'lists.py',
]
foreach name : row_files
  python_package += fs.copyfile(name)
endforeach
if install_python
  python_installation.install_sources(row_files, subdir: 'fusegraph/torch/_rows')
endif
