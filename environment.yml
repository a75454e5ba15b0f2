# conda env create -f environment.yml && conda activate gcso && make test PYTHON=python
name: gcso
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - pytorch=2.13.0 # the solver takes the CUDA build on a host with a GPU
  - pytorch_geometric>=2.7
  - numpy>=2.0
  - scipy>=1.13
  - scikit-learn>=1.7
  - pandas>=2.2.2
  - pyarrow>=17
  - python-calamine>=0.3
  - joblib>=1.4
  - cloudpickle>=3.0
  - threadpoolctl>=3.5
  - safetensors>=0.5
  - requests>=2.32.2
  - lazy-loader>=0.4
  - tqdm>=4.66.3
  - matplotlib-base>=3.9
  - jinja2>=3.1.5
  - jupyterlab>=4.2
  - ipykernel>=6.29
  - papermill>=2.7
  - nbconvert-core>=7.16.5
  - distributed>=2025.1
  - nbval>=0.11
  - openpyxl>=3.1
  - pytest>=8
  - pytest-xdist
  - ruff
  - mypy
  - make
  - pip
