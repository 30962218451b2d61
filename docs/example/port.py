import numpy as np
import pandas as pd
import statsmodels.api as sm
import statsmodels.formula.api as smf
from sklearn.linear_model import LinearRegression

cars = pd.read_csv("cars.csv")
base = LinearRegression().fit(cars[["wt", "hp"]], cars["mpg"])
cells = smf.ols("mpg ~ 0 + C(gear)", cars).fit()
engine = smf.ols("mpg ~ wt + hp + cyl", cars).fit()
power = sm.OLS(np.log(cars["hp"]), cars[["disp"]]).fit()
