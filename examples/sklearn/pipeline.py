# gcrun -n 3 python pipeline.py
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline

import groupcomm
from groupcomm.ml import LogisticRegression, StandardScaler  # In place of scikit-learn's.

X, X_test, y, y_test = train_test_split(*load_digits(return_X_y=True), random_state=0)
world = groupcomm.join().group()
mine = y % world.size == world.rank  # Each task has its own rows: here, only some of the digits.

pipeline = make_pipeline(StandardScaler(), LogisticRegression())
pipeline.fit(X[mine], y[mine])
print(f"accuracy {pipeline.score(X_test, y_test):.3f}")
