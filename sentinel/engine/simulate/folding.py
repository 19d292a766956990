from sentinel.engine.simulate.coalescing import before_rewrite as before_rewrite  # OLD NAME
