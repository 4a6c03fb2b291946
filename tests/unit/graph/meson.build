unit_tests += {'graph': files('test_graph.c')}
