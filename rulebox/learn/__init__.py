"""The learners. Importing an estimator loads scikit-learn."""
