"""What dashboards/explorer.py computes and draws. Only `widgets` needs marimo."""
