"""What import-linter's contracts in pyproject.toml cannot see."""

from graphlib import TopologicalSorter

import grimp


def test_no_module_is_in_a_cycle_with_its_own_package():
    graph = grimp.build_graph("codec", "codec_image", "codec_material", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert set(TopologicalSorter(imports).static_order()) == graph.modules


def test_shapley_values_need_no_torch():
    graph = grimp.build_graph("codec", include_external_packages=True, cache_dir=None)
    assert not graph.chain_exists("codec.shapley", "torch", as_packages=True)
